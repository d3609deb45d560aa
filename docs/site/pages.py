"""MkDocs hooks for the pages that have no file in docs/.

Links are written for the repository. A file outside docs/ that a page links to
becomes a page too. The API's pages list the names in each public module's `__all__`.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
TOP_PAGES = {
    "README.md": "index.md",
    "CONTRIBUTING.md": "contributing.md",
    "CHANGELOG.md": "changelog.md",
}
# Code is matched first, so that nothing in it is taken for a link.
CODE_OR_LINK = re.compile(r"(?s)```.*?```|`[^`]*`|(?<=\]\()(?!https?:)([^)#]+)")

_api_pages: dict[str, str] = {}


def on_config(config: MkDocsConfig) -> None:
    package = griffe.load("keras_gdl", search_paths=[ROOT], allow_inspection=False)
    modules = {"gdl": package}
    modules |= {f"gdl.{x.name}": x for x in _exports(package) if x.is_module}
    _api_pages.clear()
    _api_pages.update({f"api/{n}.md": _api_page(n, x) for n, x in modules.items()})
    _section(_section(config.nav, "Reference"), "API").extend(_api_pages)


def on_files(files: Files, config: MkDocsConfig) -> None:
    linked: set[str] = set()
    for file in files.documentation_pages():
        file.content_string = _relink(f"docs/{file.src_uri}", linked)
    pages = {uri: _relink(path, linked) for path, uri in TOP_PAGES.items()}
    for uri, text in (pages | _api_pages).items():
        files.append(File.generated(config, uri, content=text))
    for path in sorted(linked):
        if (uri := _uri(path)).startswith("source/") and (ROOT / path).is_file():
            text, unlisted = _listing(path), InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, uri, content=text, inclusion=unlisted))


def _section(nav: Any, title: str) -> Any:
    return next(item[title] for item in nav if isinstance(item, dict) and title in item)


def _uri(path: str) -> str:
    """Where the site has this file of the repository."""
    if path.startswith("docs/") and not path.endswith(".py"):
        return path.removeprefix("docs/")
    return TOP_PAGES.get(path, f"source/{path.lstrip('.')}.md")


def _relink(page: str, linked: set[str]) -> str:
    """The page with its links made for the site. Their targets join `linked`."""

    def replace(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page), match[1]))
        linked.add(target)
        return posixpath.relpath(_uri(target), posixpath.dirname(_uri(page)) or ".")

    return CODE_OR_LINK.sub(replace, (ROOT / page).read_text("utf-8"))


def _listing(path: str) -> str:
    language = Path(path).suffix.lstrip(".")
    return f"# {path}\n\n````{language}\n{(ROOT / path).read_text('utf-8')}````\n"


def _exports(module: Any) -> list[Any]:
    return [module[str(name)] for name in module.exports]


def _api_page(prefix: str, module: Any) -> str:
    parts = [f"# {prefix}", _docstring(module)]
    for member in _exports(module):
        if not member.is_module:
            _docstring(member)
            options = f"heading: {prefix}.{member.name}, toc_label: {member.name}"
            options += f", members: {_methods(member)}"
            parts.append(f"::: {member.path}\n    options: {{{options}}}")
    return "\n\n".join(parts)


def _docstring(member: Any) -> str:
    if not member.docstring:
        raise PluginError(f"{member.path} is public, so it needs a docstring.")
    return member.docstring.value


def _methods(member: Any) -> list[str]:
    """The documented ones, and a layer's `call` for its signature.

    A layer inherits only helpers from our private bases, but a dataset inherits API.
    """
    if not member.is_class:
        return []
    is_layer = member.path.startswith("keras_gdl.layers.")
    candidates = member.members if is_layer else member.all_members
    return ["call"] * is_layer + [
        name
        for name, method in candidates.items()
        if not name.startswith("_") and method.is_function and method.docstring
    ]
