"""Words to numbers, correctly rounded, and an error for any word that isn't one."""

import numpy as np

_SPACE, _MINUS, _POINT, _ZERO = b" -.0"
_POWERS = np.array([float(10**n) for n in range(23)])  # The exact ones.
_SPACES = bytes.maketrans(bytes(range(_SPACE)), b" " * _SPACE)


def parse(text: np.ndarray, count: int) -> np.ndarray:
    """`text` is bytes that end in a space or line end, and hold `count` words."""
    if count == 0:
        return np.empty(0, np.int64)
    contents = text.tobytes()
    values = _plain(text, contents, count)
    if values is None:
        values = np.loadtxt(
            [contents.translate(_SPACES).decode()], comments=None, ndmin=1
        )
    if len(values) != count:
        raise ValueError("A word holds more than one number.")
    return values


def _plain(text: np.ndarray, contents: bytes, count: int) -> np.ndarray | None:
    """Integers, and decimals of up to 15 digits, which is what most writers print.

    NumPy parses integers five times as fast as floats. Without its point a decimal is
    one, and dividing an exact integer by an exact power of ten rounds correctly.
    """
    marks = contents.translate(None, b"0123456789 \t\n")
    if marks.translate(None, b"-."):
        return None
    if b"-" in marks:
        signs = np.flatnonzero(text == _MINUS)
        if (text[signs - 1] > _SPACE).any() or (text[signs + 1] < _ZERO).any():
            return None
    if b"." not in marks:
        values = np.fromstring(contents, np.int64, sep=" ")
        return values if values.min() > -(2**62) and values.max() < 2**62 else None
    points = np.flatnonzero(text == _POINT)
    is_word = text > _SPACE
    lasts = np.flatnonzero(is_word[:-1] > is_word[1:])
    if len(points) == count:
        words: slice | np.ndarray = slice(None)
        is_single = (points[1:] > lasts[:-1]).all()
    else:
        words = np.searchsorted(lasts, points)
        is_single = np.diff(words).all()
    decimals = lasts[words] - points
    if not is_single or decimals.min() < 1 or decimals.max() > 15:
        return None
    values = np.fromstring(contents.translate(None, b"."), np.int64, sep=" ")
    if values.min() <= -(2**53) or values.max() >= 2**53:
        return None
    values = values.astype(np.float64)
    values[words] /= _POWERS[decimals]
    return values
