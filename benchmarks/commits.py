"""Runs functions of the benchmarks on the package as a given commit had it.

The functions are today's, so they and their modules may use only that commit's API.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parents[1]
FIRST_RELEASE = "72fce167c66c9a8d81c762526dd59b9f056d9eb3"

_prepared: list[Callable[[], Any]] = []


class Commit:
    """A process that has the package of `revision`, or of the working tree for None."""

    def __init__(self, revision: str | None) -> None:
        self._folder = tempfile.TemporaryDirectory()
        tree = Path(self._folder.name) if revision else ROOT
        if revision:
            archive = subprocess.check_output(
                ["git", "archive", revision, "keras_gdl", "custom_ops", "examples"],
                cwd=ROOT,
            )
            subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
            (tree / "benchmarks").symlink_to(ROOT / "benchmarks")
        self._process = subprocess.Popen(
            [sys.executable, "-c", "from benchmarks import commits; commits._serve()"],
            cwd=tree,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Returns `function(*arguments)`. It must be importable, so not in __main__."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        pickle.dump((function, arguments), requests)
        requests.flush()
        return pickle.load(replies)

    def prepare(self, make: Callable[..., Any], *arguments: Any) -> Callable[[], None]:
        """Returns a function that runs the one which `make(*arguments)` gave there."""
        index = self.call(_prepare, make, *arguments)
        return lambda: self.call(_run, index)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()
        self._folder.cleanup()


def _prepare(make: Callable[..., Callable[[], Any]], *arguments: Any) -> int:
    _prepared.append(make(*arguments))
    return len(_prepared) - 1


def _run(index: int) -> None:
    _prepared[index]()


def _serve() -> None:
    # The replies keep the pipe to themselves. What is printed goes to the errors.
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while requests.peek(1):
        function, arguments = pickle.load(requests)
        pickle.dump(function(*arguments), replies)
        replies.flush()
