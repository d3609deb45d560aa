"""Runs each page's Python blocks in order, in one namespace and an empty folder."""

import re

import matplotlib
import pytest

from docs import build_reference
from tests.support import ROOT, run_python

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])

# What a guide's model must reach.
GOALS = {
    "mesh-segmentation": ("accuracy", 0.95),
    "point-clouds": ("accuracy", 0.9),
    "keypoint-matching": ("accuracy", 0.8),
    "surfaces": ("accuracy", 0.9),
    "surrogate": ("r2", 0.95),
}


def program_of(page):
    """All else is blanked, so that a traceback names the page's own line."""
    parts = re.split(r"(?ms)(?<=^```python\n)(.*?)(?=^```$)", page.read_text("utf-8"))
    parts[::2] = ["\n" * prose.count("\n") for prose in parts[::2]]
    return "".join(parts)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if program_of(page).strip()], ids=name_of
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    if page.stem == "distributed":  # Devices are set up before TensorFlow's first op.
        run_python("-c", program_of(page), cwd=tmp_path, PYTHONPATH=ROOT)
        return
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    exec(compile(program_of(page), page, "exec"), namespace)
    if page.parent.name == "guides":
        name, least = GOALS[page.stem]
        assert namespace[name] >= least


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            slugs = [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
            assert anchor in slugs, f"{file}#{anchor}"


def test_the_reference_is_what_the_docstrings_give():
    written = build_reference.PAGE.read_text("utf-8")
    assert written == build_reference.reference(), "Run docs/build_reference.py."
