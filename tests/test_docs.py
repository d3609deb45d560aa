"""Runs each page's Python blocks in order, in one namespace and an empty folder."""

import functools
import re

import matplotlib
import pytest

import keras_gdl as gdl
from tests.support import ROOT, run_python

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
LESSONS = [ROOT / "docs" / "tutorial.md", *sorted(ROOT.glob("docs/guides/*.md"))]

# A lesson's score, and what it must reach.
GOALS = {
    "tutorial": ("accuracy", 0.8),
    "mesh-segmentation": ("miou", 0.75),
    "point-clouds": ("miou", 0.8),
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


def run(program, page):
    matplotlib.use("Agg")
    namespace = {"__name__": "__main__"}
    exec(compile(program, page, "exec"), namespace)
    return namespace


@pytest.mark.parametrize(
    "page", [page for page in PAGES if program_of(page).strip()], ids=name_of
)
def test_the_code_runs(page, tmp_path, monkeypatch, request):
    if page.stem == "README":
        request.getfixturevalue("lidar_stand_ins")
        request.getfixturevalue("without_export")
    if page.stem == "distributed":  # Devices are set up before TensorFlow's first op.
        run_python("-c", program_of(page), cwd=tmp_path, PYTHONPATH=ROOT)
        return
    monkeypatch.chdir(tmp_path)
    namespace = run(program_of(page), page)
    if page in LESSONS:
        name, least = GOALS[page.stem]
        assert namespace[name] >= least


@pytest.fixture
def each_node_alone(monkeypatch):
    """The convolutions keep their weights but get no edges, and no heat spreads."""
    convolve, diffuse = gdl.layers.SplineConv.call, gdl.layers.HeatDiffusion.call

    @functools.wraps(convolve)
    def without_edges(self, nodes, edges, pseudo, targets=None):
        return convolve(self, nodes, edges[:0], pseudo[:0], targets)

    @functools.wraps(diffuse)
    def without_spreading(self, nodes, basis, graph_sizes=None):
        return nodes + 0 * self.times

    search = gdl.layers.NearestEdges.call
    finding_nothing = functools.wraps(search)(lambda *a, **k: search(*a, **k)[:0])
    monkeypatch.setattr(gdl.layers.NearestEdges, "call", finding_nothing)
    monkeypatch.setattr(gdl.layers.SplineConv, "call", without_edges)
    monkeypatch.setattr(gdl.layers.HeatDiffusion, "call", without_spreading)


@pytest.mark.usefixtures("each_node_alone")
@pytest.mark.parametrize("page", LESSONS, ids=name_of)
def test_a_lesson_misses_its_goal_without_the_graph(page, tmp_path, monkeypatch):
    name, least = GOALS[page.stem]
    # What follows the score only draws or exports, and is slow.
    until_score = re.match(rf"(?sm).*?^(_, )?{name} = [^\n]*", program_of(page))[0]
    monkeypatch.chdir(tmp_path)
    assert run(until_score, page)[name] < least - 0.05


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


def tables_of(page):
    """Each table as `{row: {column: cell}}`, by the line of text above it."""
    text, tables = (ROOT / page).read_text("utf-8"), {}
    for above, table in re.findall(r"(?m)^(.*)\n\n((?:\|.*\n)+)", text):
        (_, *columns), _, *rows = (
            [cell.strip() for cell in line.split("|")[1:-1]]
            for line in table.splitlines()
        )
        cells = {name: dict(zip(columns, row, strict=True)) for name, *row in rows}
        tables[above.strip("*")] = cells
    return tables


def test_the_readme_has_the_figures_of_the_pages():
    timed = tables_of("docs/performance.md")
    step, forward, memory = (
        [timed[title][workload] for workload in ("mesh", "small", "cloud")]
        for title in (
            "Training step, in milliseconds",
            "Forward pass, in milliseconds",
            "Peak memory of a step beyond its inputs and outputs, in MB",
        )
    )
    lidar, rna, scores, *_ = tables_of("docs/accuracy.md").values()
    tasks = ("Cora, 10 seeds", "MNIST as a grid graph", "MNIST as 75 superpixels")

    def least_plain(row):
        sizes = row["transform first"], row["aggregate first"]
        return min(sizes, key=lambda size: int(size.replace(",", "")))

    def ours_and_best(table, column):
        ours, *others = (re.sub(r" ± [\d.]+", "", x[column]) for x in table.values())
        return [ours, max(others, key=lambda score: float(score.rstrip("%")))]

    def means(column):
        return [re.sub(r" ± [\d.]+", "", scores[task][column]) for task in tasks]

    expected = [
        [row["plain / native"] for row in step],
        [row["native"] for row in memory],
        [least_plain(row) for row in memory],
        [row["plain / ONNX"] for row in forward],
        ours_and_best(lidar, "mIoU"),
        ours_and_best(rna, "Accuracy"),
        means("Accuracy"),
        means("Paper"),
    ]
    figures = (ROOT / "README.md").read_text("utf-8").split("## Figures")[1]
    rows = re.findall(r"(?m)^\|[^|]*\| (\d.*) \|$", figures.split("\n## ")[0])
    assert [re.sub(r", [^|]*", "", row).split(" | ") for row in rows] == expected
