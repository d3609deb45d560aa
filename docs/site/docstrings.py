"""Teaches mkdocstrings where Keras's style of docstring differs from Google's."""

import re
import textwrap
from typing import Any

import griffe


class KerasStyle(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = obj.docstring.value
            text = re.sub(r"(?m)^Call arguments:\n((?: .*\n?)+)", _as_list, text)
            if obj.is_class:  # What a layer returns has no annotation to go with it.
                text = re.sub(r"(?m)^Returns:\n +", "**Returns:** ", text)
            text = re.sub(r"(?m)^Example:$", "**Example:**", text)
            text = re.sub(r"(?m)^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", text)
            obj.docstring.value = text


def _as_list(section: re.Match[str]) -> str:
    items = re.sub(r"(?m)^(\w+): ", r"- **`\1`**: ", textwrap.dedent(section[1]))
    return f"**Call arguments:**\n\n{items}"
