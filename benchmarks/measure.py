"""Times and peak memory of functions that run side by side."""

import argparse
import ctypes
import dataclasses
import gc
import multiprocessing
import platform
import re
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

Key = TypeVar("Key")

# In a process that starts so, TensorFlow keeps no pool that would hide a call's memory.
UNPOOLED = {"TF_ENABLE_ONEDNN_OPTS": "0"}


@dataclasses.dataclass(frozen=True)
class Timing:
    seconds: float  # The median.
    spread: float  # Half the interquartile range, as a share of the median.

    def __str__(self) -> str:
        milliseconds = self.seconds * 1e3
        digits = 1 if milliseconds < 100 else 0
        return f"{milliseconds:,.{digits}f} ±{self.spread:.0%}"


def timings(
    functions: Mapping[Key, Callable[[], Any]], rounds: int = 5, turn: float = 0.5
) -> dict[Key, Timing]:
    """The functions take turns, so that a drift of the machine touches all alike.

    In its turn a function runs for `turn` seconds, and at least once. Its first calls
    are slower, as the others have emptied the caches. A slow one sits out the last
    rounds, once it has had three calls and twice its share of the time.
    """
    samples: dict[Key, list[float]] = {key: [] for key in functions}
    for function in functions.values():
        function()
    for _ in range(rounds):
        for key, function in functions.items():
            if len(samples[key]) >= 3 and sum(samples[key]) > 2 * rounds * turn:
                continue
            end = time.perf_counter() + turn
            while (start := time.perf_counter()) < end:
                function()
                samples[key].append(time.perf_counter() - start)
    quartiles = {key: np.percentile(s, [25, 50, 75]) for key, s in samples.items()}
    return {
        key: Timing(median, (high - low) / 2 / median)
        for key, (low, median, high) in quartiles.items()
    }


def peak_megabytes(function: Callable[[], Any]) -> float:
    """By how much one call raises the resident memory, its results included. Linux."""
    gc.collect()
    # Memory that the allocator holds in reserve would hide what the call needs.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = resident_megabytes("VmRSS")
    function()
    return resident_megabytes("VmHWM") - before


def resident_megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def process(setup: Callable[[], None] | None = None) -> ProcessPoolExecutor:
    """A new interpreter, which takes the environment as it is at the first call."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), setup)


def machine() -> str:
    details = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", details)
    vectors = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    widest = next(
        (v for flag, v in vectors.items() if flag in details.split()), "no SIMD"
    )
    cores = details.count("processor\t")
    return f"{cores} cores of {name[1] if name else platform.machine()} ({widest})"


def table(header: list[str], rows: list[list[Any]]) -> str:
    """In Markdown."""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def compare(functions: Mapping[str, Callable[[], Any]], rounds: int = 5) -> None:
    """Prints each function's time, and its ratio to the first one's."""
    results = timings(functions, rounds)
    first = next(iter(results.values())).seconds
    rows = [[name, t, f"{t.seconds / first:.2f}"] for name, t in results.items()]
    print(table(["", "ms", "Ratio"], rows), flush=True)


def run_parts(description: str, parts: Sequence[Callable[[], None]]) -> None:
    """Runs the parts that the command line names, or all, in the given order."""
    names = [part.__name__ for part in parts]
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(names)}")
    chosen = parser.parse_args().parts or names
    if unknown := set(chosen) - set(names):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    print(machine())
    for part in parts:
        if part.__name__ in chosen:
            print(f"\n{part.__name__}")
            part()
