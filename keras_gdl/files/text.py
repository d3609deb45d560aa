"""Text as numbered lines, and lines as numbers.

A file is taken a block at a time, so its text is never in memory as a whole.
"""

import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import numpy as np

Line = tuple[int, str]  # Its number in the file, and its text.

MAX_HEADER = 1 << 22
_BLOCK = 1 << 20  # Characters at a time.
_CHUNK = 1 << 12  # Lines at a time.
# How Microsoft's C library prints what isn't finite.
_NOT_FINITE = re.compile(r"1\.#(?:QNAN|SNAN|IND|INF)[0-9e+]*\b|nan\(\w*\)")


def blocks(stream: BinaryIO, has_comments: bool = False) -> Iterator[str]:
    """Whole lines. If the format `has_comments`, they run from `#` and are removed."""
    # Anything but ASCII stands in names and comments, so it needn't survive.
    decoded = io.TextIOWrapper(stream, "utf-8", errors="replace")
    try:
        while block := decoded.read(_BLOCK) + decoded.readline():
            # Files that were joined have a byte-order mark where each began.
            block = block.replace("\ufeff", "").rstrip("\0\x1a")
            if "#" in block or "(" in block:
                block = _NOT_FINITE.sub("nan", block)
                block = re.sub("#.*", "", block) if has_comments else block
            if "\0" in block:
                raise ValueError(
                    "it has zero bytes where text belongs. If it is UTF-16, save it as "
                    "UTF-8"
                )
            yield block if block.endswith("\n") else block + "\n"
    finally:
        if not stream.closed:
            decoded.detach()


def lines(
    texts: Iterable[str], number: int = 1, padding: str | None = None
) -> Iterator[Line]:
    """The lines that aren't empty, once their `padding` (any blanks) is stripped."""
    for block in texts:
        stripped = [line.strip(padding) for line in block.split("\n")[:-1]]
        yield from itertools.compress(enumerate(stripped, number), stripped)
        number += len(stripped)


def chunks(rows: Iterable[Line]) -> Iterator[list[Line]]:
    rest = iter(rows)
    return iter(lambda: list(itertools.islice(rest, _CHUNK)), [])


def refusal(line: Line, fault: str) -> ValueError:
    return ValueError(f"its line {line[0]}: {line[1].strip()[:60]!r} {fault}")


def require(rows: list[Line], is_right: np.ndarray, fault: str) -> None:
    if not is_right.all():
        raise refusal(rows[is_right.argmin()], fault)


def numbers(
    rows: Iterable[Line], keyword: str = "", edit: Callable[[str], str] = str
) -> tuple[np.ndarray, np.ndarray]:
    """The lines' numbers end to end, and how many each line has.

    Each line begins with the `keyword`, if there is one. `edit` may shorten its words.
    """

    def parse(chunk: list[Line]) -> tuple[np.ndarray, np.ndarray]:
        texts = [line[len(keyword) :] for _, line in chunk]
        widths = np.array([len(line.split()) for line in texts])
        # As one row, since lines differ in length. The zero keeps it from being empty.
        row = edit(" ".join([*texts, "0"]))
        try:
            return np.loadtxt([row], comments=None).reshape(widths.sum() + 1)[
                :-1
            ], widths
        except ValueError:
            if len(chunk) > 1:  # The faulty line raises the error.
                for line in chunk:
                    parse([line])
            cure = ". Decimals take a point, and spaces part numbers" * ("," in row)
            fault = f"is damaged: it has a word that is no number{cure}"
            raise refusal(chunk[0], fault) from None

    parts = [(np.empty(0), np.empty(0, np.int64)), *map(parse, chunks(rows))]
    values, widths = map(np.concatenate, zip(*parts, strict=True))
    return values, widths


def take(rows: Iterator[Line], count: int, what: str) -> tuple[np.ndarray, np.ndarray]:
    """The `numbers` of as many lines as the header promises."""
    values, widths = numbers(itertools.islice(rows, count))
    require_count(what, count, len(widths))
    return values, widths


def require_count(what: str, promised: int, present: int) -> None:
    if present < promised:
        raise ValueError(
            f"it is truncated: the header promises {promised:,} {what}, and "
            f"{present:,} follow"
        )


def finish(rows: Iterator[Line]) -> None:
    if line := next(rows, None):
        raise refusal(line, "is one more than the header promises")


def read_header(stream: BinaryIO, last_line: bytes) -> tuple[list[list[str]], int]:
    """The words of each line up to one that matches, and the next line's number.

    Binary data may follow, and the stream is left at its start.
    """
    head = stream.read(MAX_HEADER)
    match = re.search(rb"([\r\n])[ \t]*" + last_line + rb"[ \t]*(\r\n|\r|\n|\Z)", head)
    if match is None:
        raise ValueError(
            "it is truncated, UTF-16 or of another format: its header doesn't end "
            f"within {MAX_HEADER:,} bytes"
        )
    # Where lines end in \r alone, a \n is the first byte of the data.
    end = stream.seek(match.end() - (match[1] + match[2] == b"\r\r\n"))
    header = head[:end].splitlines()
    words = (line.decode("utf-8-sig", errors="replace").split() for line in header)
    return [line for line in words if line and line[0][0] != "#"], len(header) + 1


def count(name: str, word: str) -> int:
    """A number of things in a header."""
    if not re.fullmatch(r"\+?[0-9]{1,18}", word):
        raise ValueError(f"its header gives {word[:60]!r} as the number of {name}")
    return int(word)
