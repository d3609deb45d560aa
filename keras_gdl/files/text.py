"""Text as lines of words, and words as numbers, with no Python loop over either.

A file is taken a block at a time, so its text is never in memory as a whole.
"""

import collections
import dataclasses
import functools
import io
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO, TypeVar

import numpy as np

from keras_gdl.files import numerals

Part = TypeVar("Part")
Result = TypeVar("Result")

MAX_HEADER = 1 << 22
_BLOCK = 1 << 20
_THREADS = 3  # One more finds the lines, and can't feed more than these.
_COMMENT = re.compile(rb"#[^\n]*")
# How Microsoft's C library prints what isn't finite. The # starts no comment.
_NOT_FINITE = re.compile(rb"1\.#(?:QNAN|SNAN|IND|INF)[0-9e+]*\b|nan\(\w*\)")
_SPACE, _NEWLINE = b" \n"


def blocks(stream: BinaryIO) -> Iterator[bytes]:
    """Whole lines that end in `\\n`, without their comments."""
    # Anything but ASCII stands in names and comments, so it needn't survive.
    decoded = io.TextIOWrapper(stream, "utf-8-sig", errors="replace")
    try:
        while block := decoded.read(_BLOCK):
            block += decoded.readline()
            # Files that were joined have a byte-order mark where each began.
            text = block.replace("\ufeff", "").replace("\xa0", " ").encode()
            if b"#" in text or b"(" in text:
                text = _COMMENT.sub(b"", _NOT_FINITE.sub(b"nan", text))
            text = text.rstrip(b"\0\x1a")
            if b"\0" in text:
                raise ValueError(
                    "it has zero bytes where text belongs. If it is UTF-16, save it as "
                    "UTF-8"
                )
            yield text if text.endswith(b"\n") else text + b"\n"
    finally:
        if not stream.closed:
            decoded.detach()


def read_header(stream: BinaryIO, last_line: bytes) -> tuple[list[list[str]], int]:
    """The words of each line up to one that matches, and the next line's number.

    Binary data may follow, and the stream is left at its start.
    """
    head = stream.read(MAX_HEADER)
    pattern = rb"([\r\n])[ \t]*" + last_line + rb"[ \t]*(?:#[^\r\n]*)?(\r\n|\r|\n|\Z)"
    match = re.search(pattern, head)
    if match is None:
        raise ValueError(
            "it is truncated, UTF-16 or of another format: its header doesn't end "
            f"within {MAX_HEADER:,} bytes"
        )
    # Where lines end in \r alone, a \n is the first byte of the data.
    end = stream.seek(match.end() - (match[1] + match[2] == b"\r\r\n"))
    lines = head[:end].splitlines()
    words = (
        line.decode("utf-8-sig", errors="replace").partition("#")[0].split()
        for line in lines
    )
    return [line for line in words if line], len(lines) + 1


@dataclasses.dataclass(frozen=True)
class Lines:
    """Lines that hold at least a word each."""

    text: np.ndarray  # Bytes. Each line runs from its first word to the next line's.
    starts: np.ndarray
    widths: np.ndarray  # The number of words in each.
    line_numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: slice | np.ndarray) -> "Lines":
        """Takes a slice or a mask."""
        chosen = np.zeros(len(self), bool)
        chosen[which] = True
        if chosen.all():
            return self
        lengths = np.diff(self.starts, append=len(self.text))
        text = self.text[np.repeat(chosen, lengths)] if chosen.any() else self.text[:0]
        lengths = lengths[chosen]
        starts = np.cumsum(lengths) - lengths
        return Lines(text, starts, self.widths[chosen], self.line_numbers[chosen])

    def begin_with(self, word: str, any_case: bool = False) -> np.ndarray:
        """Which lines have this first word, of up to 8 letters."""
        mask = (1 << 8 * len(word)) - 1
        heads = (
            self._heads | np.uint64(0x20 * (2**64 // 255)) if any_case else self._heads
        )
        found = heads & np.uint64(mask) == int.from_bytes(word.encode(), "little")
        found[found] = (
            self.text.take(self.starts[found] + len(word), mode="clip") <= _SPACE
        )
        return found

    def after(self, word: str) -> "Lines":
        """These lines, which all begin with `word`, without it."""
        text = self.text.copy()
        for letter in range(len(word)):
            text[self.starts + letter] = _SPACE
        return Lines(text, self.starts, self.widths - 1, self.line_numbers)

    def line(self, index: int) -> str:
        end = self.starts[index + 1] if index + 1 < len(self) else None
        line = self.text[self.starts[index] : end].tobytes()
        return line.decode(errors="replace").strip()

    def refuse(self, wrong: np.ndarray, fault: str) -> None:
        """Raises an error for the first line that is `wrong`, if there is one."""
        if wrong.any():
            index = int(wrong.argmax())
            raise ValueError(
                f"its line {self.line_numbers[index]}: {self.line(index)[:60]!r} "
                f"{fault}"
            )

    def numbers(self) -> np.ndarray:
        """Every word's value: int64 if all are written as integers, or else float64."""
        try:
            return numerals.parse(self.text.tobytes(), int(self.widths.sum()))
        except ValueError:
            if len(self) > 1:
                self[: len(self) // 2].numbers()
                self[len(self) // 2 :].numbers()
            line = self.line(0)
            cure = ". Decimals take a point, and spaces part numbers" * ("," in line)
            raise ValueError(
                f"it is damaged: line {self.line_numbers[0]} has {line[:60]!r} where "
                f"numbers belong{cure}"
            ) from None

    @functools.cached_property
    def _heads(self) -> np.ndarray:
        padded = np.concatenate([self.text, np.zeros(8, np.uint8)])
        return np.ndarray(len(self.text), "<u8", padded, strides=(1,))[self.starts]


def begins_word(text: np.ndarray) -> np.ndarray:
    is_word = text > _SPACE
    is_word[1:] &= text[:-1] <= _SPACE
    return is_word


def lines_of(texts: Iterator[bytes], first_number: int = 1) -> Iterator[Lines]:
    for block in filter(None, texts):
        text = np.frombuffer(block, np.uint8)
        bounds = np.append(0, np.flatnonzero(text == _NEWLINE) + 1)
        is_first = begins_word(text)
        # Sums of bytes are the fastest, where no line can overflow them.
        dtype = np.uint8 if np.diff(bounds).max() < 512 else np.int64
        widths = np.add.reduceat(is_first.view(np.uint8), bounds[:-1], dtype=dtype)
        full = np.flatnonzero(widths)
        starts, widths = bounds[full], widths[full].astype(np.int64)
        if not is_first[starts].all():  # Some lines are indented.
            starts = np.flatnonzero(is_first)[np.cumsum(widths) - widths]
        if len(full):
            yield Lines(
                text[starts[0] :], starts - starts[0], widths, full + first_number
            )
        first_number += len(bounds) - 1


def in_threads(
    function: Callable[[Part], Result], parts: Iterable[Part]
) -> Iterator[Result]:
    """As an executor's `map`, but only a few parts ahead of its results."""
    with ThreadPoolExecutor(_THREADS) as threads:
        running: collections.deque[Future[Result]] = collections.deque()
        for part in parts:
            running.append(threads.submit(function, part))
            if len(running) > _THREADS:
                yield running.popleft().result()
        yield from (future.result() for future in running)


class Rows:
    """Hands out a file's lines, as many at a time as its header says."""

    def __init__(self, stream: BinaryIO, first_number: int = 1) -> None:
        self._blocks = lines_of(blocks(stream), first_number)
        self._rest: Lines | None = None

    def take(self, count: int, what: str) -> Iterator[Lines]:
        missing = count
        while missing:
            lines = self.peek()
            if lines is None:
                raise ValueError(
                    f"it is truncated: the header promises {count:,} {what}, and "
                    f"{count - missing:,} follow"
                )
            taken = min(missing, len(lines))
            self._rest = lines[taken:]
            missing -= taken
            yield lines[:taken]

    def numbers(self, count: int, what: str) -> tuple[np.ndarray, np.ndarray]:
        """The next lines' numbers end to end, and how many each line has."""
        values, widths = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        parts = self.take(count, what)
        for numbers, counts in in_threads(lambda x: (x.numbers(), x.widths), parts):
            values.append(numbers)
            widths.append(counts)
        return np.concatenate(values), np.concatenate(widths)

    def peek(self) -> Lines | None:
        """Some of the next lines, if there are any."""
        self._rest = self._rest or next(self._blocks, None)
        return self._rest

    def finish(self) -> None:
        if lines := self.peek():
            lines.refuse(np.array([True]), "is one more than the header promises")


def count(name: str, word: str) -> int:
    """A number of things in a header."""
    if not re.fullmatch(r"\+?[0-9]{1,18}", word):
        raise ValueError(f"its header gives {word[:60]!r} as the number of {name}")
    return int(word)
