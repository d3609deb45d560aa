import itertools

import numpy as np
import pytest

from keras_gdl.files import text


def test_every_short_word_is_read_as_python_reads_it():
    words = [
        "".join(w) for n in range(1, 6) for w in itertools.product("7-.e+", repeat=n)
    ]
    for word in [*words, "1e-5.5", "0x1", "1,5", "1d5", "nanx", "#1"]:
        lines = [(1, "1 2"), (4, f"3 {word}")]
        try:
            value = float(word)
        except ValueError:
            with pytest.raises(ValueError, match="line 4"):
                text.numbers(lines)
        else:
            assert text.numbers(lines)[0].tolist() == [1, 2, 3, value]


@pytest.mark.parametrize("style", ["%r", "%.6f", "%+g", "%.18E", "%.0f"])
def test_floats_are_correctly_rounded(style):
    random = np.random.default_rng(0)
    values = random.normal(size=2000) * 10.0 ** random.integers(-30, 30, 2000)
    words = [style % value for value in values.tolist()]
    assert text.numbers(enumerate(words))[0].tolist() == list(map(float, words))
