import itertools

import numpy as np
import pytest

from keras_gdl.files import numerals


def test_every_short_word_is_read_as_python_reads_it():
    words = [
        bytes(w) for n in range(1, 6) for w in itertools.product(b"7-.e+", repeat=n)
    ]
    good = []
    for word in [
        *words,
        b"1.5.2",
        b"1e5e5",
        b"1e-5.5",
        b"0x1",
        b"1,5",
        b"1d5",
        b"nanx",
    ]:
        try:
            good.append((word, float(word)))
        except ValueError:
            with pytest.raises(ValueError):
                numerals.parse(b"1 %b\n" % word, 2)
    for word, value in good:
        assert numerals.parse(word + b"\n", 1).tolist() == [value]


@pytest.mark.parametrize("style", ["%r", "%.6f", "%+g", "%.18E", "%.0f"])
def test_floats_are_correctly_rounded(style):
    random = np.random.default_rng(0)
    values = random.normal(size=2000) * 10.0 ** random.integers(-30, 30, 2000)
    words = [style % value for value in values.tolist()]
    parsed = numerals.parse((" \t\n".join(words) + "\n").encode(), len(words))
    assert parsed.tolist() == list(map(float, words))


def test_integers_are_exact_and_never_clipped():
    assert numerals.parse(b"-3 +9007199254740993 007 ", 3).tolist() == [
        -3,
        2**53 + 1,
        7,
    ]
    assert numerals.parse(b"1 " + b"1" + b"0" * 30 + b" ", 2).tolist() == [1, 1e30]
