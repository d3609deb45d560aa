import numpy as np
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl.plot import segmentation
from tests.plot.test_graphs import rendered

TRUTH = np.array([2, 2, 6, 6, 64, 6])
GRID = gdl.Graph.from_grid((2, 3), node_data={"kind": TRUTH})


def test_each_panel_has_the_colours_of_the_legend():
    predicted = np.array([2, 6, 6, 1, 2, 6])
    names = {1: "$other_$", 2: "ground", 5: "absent"}
    figure = gdl.plot.labels(GRID, np.eye(7)[predicted], "kind", names, 64, {6: "red"})
    [legend] = figure.legends
    assert [x.get_text() for x in legend.texts] == [r"\$other_\$", "ground", "6"]
    colours = [patch.get_facecolor()[:3] for patch in legend.get_patches()]
    assert len(set(colours)) == 3 and colours[2] == (1, 0, 0)
    of_class = dict(zip([1, 2, 6, 64], [*colours, (1, 1, 1)], strict=True))
    errors = map(to_rgb, ["0.85", "crimson", "0.85", "crimson", "white", "0.85"])
    expected = map(of_class.get, TRUTH), map(of_class.get, predicted), errors
    for axes, wanted in zip(figure.axes, expected, strict=True):
        assert_allclose(rendered(axes, GRID.positions), list(wanted), atol=0.02)
    assert figure.axes[2].get_title() == "errors: 40.0%"


def test_many_classes_have_their_own_colours_and_no_legend():
    grid = gdl.Graph.from_grid((6, 6))
    figure = gdl.plot.labels(grid, np.arange(36) - 1)
    [axes] = figure.axes
    assert len(np.unique(rendered(axes, grid.positions), axis=0)) == 36
    assert not figure.legends


def test_a_large_cloud_is_drawn_in_part_and_scored_whole(monkeypatch):
    monkeypatch.setattr(segmentation, "_MOST_POINTS", 4)
    errors = gdl.plot.labels(GRID, TRUTH % 64, TRUTH).axes[2]
    assert len(errors.collections[-1].get_offsets()) == 4
    assert errors.get_title() == "errors: 16.7%"


@pytest.mark.parametrize(
    ("predicted", "message"),
    [("part", r"from \['kind'\]"), ([1, 2], "each of the 6 nodes"), (TRUTH / 4, "0.5")],
)
def test_bad_labels_are_named(predicted, message):
    with pytest.raises(ValueError, match=f"`predicted` must.*{message}"):
        gdl.plot.labels(GRID, predicted)
