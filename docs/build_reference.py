"""Writes reference.md from the docstrings of all that the package exports."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import keras

import keras_gdl as gdl
from keras_gdl.data.batches import Batches

PAGE = Path(__file__).with_name("reference.md")

_INTRODUCTION = """\
# API reference

`python docs/build_reference.py` writes this page from the docstrings. What it doesn't
list is private. The examples import `keras_gdl as gdl`, `keras` and `numpy as np`.
"""


def reference() -> str:
    modules = {"gdl": gdl}
    modules |= {f"gdl.{n}": m for n, m in _exports(gdl) if inspect.ismodule(m)}
    index = ["| Module | Names |\n| --- | --- |"]
    sections: list[str] = []
    for prefix, module in modules.items():
        members = {n: m for n, m in _exports(module) if not inspect.ismodule(m)}
        anchor = prefix.replace(".", "")
        links = [f"[{name}](#{anchor}{name.lower()})" for name in members]
        index.append(f"| `{prefix}` | {', '.join(links)} |")
        for name, member in members.items():
            sections += _entry("##", f"{prefix}.{name}", member)
            for method in _methods(member):
                sections += _entry("###", f"{name}.{method}", getattr(member, method))
    return "\n\n".join([_INTRODUCTION.strip(), "\n".join(index), *sections]) + "\n"


def _exports(module: ModuleType) -> list[tuple[str, Any]]:
    return [(name, getattr(module, name)) for name in module.__all__]


def _methods(member: Any) -> list[str]:
    """Those that a class, or the datasets' common base, adds to what it inherits."""
    if not inspect.isclass(member):
        return []
    return [
        name
        for owner in [member, *({Batches} & set(member.__bases__))]
        for name in vars(owner)
        if not name.startswith("_")
        and inspect.isroutine(getattr(owner, name))
        and not any(hasattr(base, name) for base in owner.__bases__)
    ]


def _entry(heading: str, name: str, member: Any) -> Iterator[str]:
    yield f"{heading} {name}"
    lines = [_signature(name, member)]
    if keras.Layer in getattr(member, "__mro__", ()):
        has_own = member.__init__ is not keras.Layer.__init__
        lines = [_signature(name, member.__init__) if has_own else f"{name}(**kwargs)"]
        lines.append(_signature("layer", member.call))
    yield "\n".join(["```text", *lines, "```"])
    if not member.__doc__:
        raise ValueError(f"{name} is public, so it needs a docstring.")
    yield from map(_markdown, inspect.cleandoc(member.__doc__).split("\n\n"))


def _signature(name: str, function: Any) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    line = f"{name}{inspect.Signature(parameters)}"
    return textwrap.fill(line, 88, subsequent_indent="    ")


def _markdown(paragraph: str) -> str:
    if paragraph.startswith(">>>"):
        return f"```pycon\n{paragraph}\n```"
    title, _, body = paragraph.partition("\n")
    if not re.fullmatch(r"[A-Z][a-z ]+:", title):
        return paragraph
    body = re.sub(r"(?m)^([\w*]+): ", r"- `\1`: ", textwrap.dedent(body))
    return f"**{title[:-1]}**\n\n{body}".strip()


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
