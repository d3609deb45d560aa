"""Words to numbers, correctly rounded, and an error for any word that isn't one.

`np.loadtxt` is strict, but takes three times as long as NumPy's parser of integers
or SciPy's of Matrix Market arrays. Those two read "1.5.2" and "1-2" without complaint,
so they get only words that have been checked.
"""

import io
import itertools

import numpy as np
import scipy.io

_BLANKS, _DIGITS = bytes(range(33)), b"0123456789"
_TO_SPACES = bytes.maketrans(_BLANKS, b" " * len(_BLANKS))
_TO_LINES = bytes.maketrans(_BLANKS, b"\n" * len(_BLANKS))

_KINDS = _BLANK, _DIGIT, _SIGN, _POINT, _E, _OTHER = range(6)
_TO_KINDS = bytes(
    next(
        (k for k, s in enumerate([_BLANKS, _DIGITS, b"+-", b".", b"eE"]) if c in s),
        _OTHER,
    )
    for c in range(256)
)
# The kinds of three characters in a row that a number can have, in base 6.
_TRIPLES = bytes(
    36 * before + 6 * kind + after
    for before, kind, after in itertools.product(_KINDS, repeat=3)
    if kind in (_BLANK, _DIGIT)
    or (kind == _SIGN and before in (_BLANK, _E) and after in (_DIGIT, _POINT))
    or (kind == _POINT and _DIGIT in (before, after))
    or (kind == _E and before in (_DIGIT, _POINT) and after in (_DIGIT, _SIGN))
)


def parse(contents: bytes, count: int) -> np.ndarray:
    """`count` words, and a blank after the last. int64 if all are integers."""
    if count == 0:
        return np.empty(0, np.int64)
    if b"." not in contents and not contents.translate(None, _DIGITS + b" \t\n"):
        values = _integers(contents, count)
    elif not _are_numbers(kinds := contents.translate(_TO_KINDS)):
        line = contents.translate(_TO_SPACES).decode()
        values = np.loadtxt([line], comments=None, ndmin=1)  # `nan`, or an error.
    elif _POINT in kinds or _E in kinds:
        values = _floats(contents, count)
    else:
        values = _integers(contents.translate(_TO_SPACES), count)
    if len(values) != count:
        raise ValueError("A word holds more than one number.")
    return values


def _are_numbers(kinds: bytes) -> bool:
    row = np.frombuffer(bytes([_BLANK]) + kinds, np.uint8)
    triples = row[:-2] * np.uint8(6)
    triples += row[1:-1]
    triples *= np.uint8(6)
    triples += row[2:]
    if triples.tobytes().translate(None, _TRIPLES):
        return False
    # Beside digits and signs, a word has at most a point and then an `e`.
    marks = np.frombuffer(kinds.translate(None, bytes([_DIGIT, _SIGN])), np.uint8)
    return not ((marks[1:] != _BLANK) & (marks[1:] <= marks[:-1])).any()


def _integers(contents: bytes, count: int) -> np.ndarray:
    values = np.fromstring(contents, np.int64, sep=" ")
    may_be_clipped = values.min() <= -(2**62) or values.max() >= 2**62
    return _floats(contents, count) if may_be_clipped else values


def _floats(contents: bytes, count: int) -> np.ndarray:
    header = b"%%%%MatrixMarket matrix array real general\n%d 1\n" % count
    stream = io.BytesIO(header + contents.translate(_TO_LINES, b"+"))
    return scipy.io.mmread(stream, spmatrix=False)[:, 0]
