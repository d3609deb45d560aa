"""Pictures of a SplineConv's kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gdl.arguments import check_integer
from keras_gdl.layers.base_spline_conv import BaseSplineConv
from keras_gdl.ops.spline import kernel_design
from keras_gdl.ops.spline.layout import Spline
from keras_gdl.plot.figures import check_indices, panels, signed_colours

_RESOLUTION = 97
_SLICES = (0.25, 0.5, 0.75)


def kernel(
    layer: BaseSplineConv, channel: int = 0, filters: Sequence[int] | None = None
) -> Any:
    """Draws the continuous kernel `g(u)` from one input channel to some filters.

    One axis gives curves, and two give images. A third is shown in three slices, and
    further ones stay at 1/2. Of a depthwise or separable layer it draws the depthwise
    kernel, whose filters are its channels.

    Args:
        layer: A built layer.
        channel: The input channel.
        filters: The output channels. Defaults to the first eight.
    """
    spline = _spline_of(layer)
    channel = check_integer("channel", channel, 0, layer.kernel.shape[1] - 1)
    filters = check_indices("filters", filters, layer.kernel.shape[-1], 8)
    weights = np.asarray(layer.kernel, np.float64)[..., filters]
    if weights.ndim == 3:
        weights = weights[:, channel]
    u = np.linspace(0, 1, _RESOLUTION)
    if spline.dimensions == 1:
        figure, [[axes]] = panels(1, 1, 4)
        curves = kernel_design.evaluate(weights, u[:, None], spline)
        axes.plot(u, curves, label=[f"filter {f}" for f in filters])
        figure.legend(loc="outside right center", frameon=False)
        axes.set(xlabel="$u$", ylabel="$g(u)$")
        return figure

    depths = _SLICES if spline.dimensions > 2 else _SLICES[:1]
    points = np.full((len(depths), len(u), len(u), max(spline.dimensions, 3)), 0.5)
    points[..., 2], points[..., 1], points[..., 0] = np.meshgrid(
        depths, u, u, indexing="ij"
    )
    pseudo = points[..., : spline.dimensions].reshape(-1, spline.dimensions)
    images = kernel_design.evaluate(weights, pseudo, spline).reshape(
        *points.shape[:3], -1
    )
    figure, grid = panels(len(depths), len(filters), 1.4, sharex=True, sharey=True)
    for (row, column), axes in np.ndenumerate(grid):
        drawn = axes.imshow(
            images[row, ..., column],
            origin="lower",
            extent=(0, 1, 0, 1),
            **signed_colours(images),
        )
        depth = f"$u_2$ = {depths[row]}\n" if spline.dimensions > 2 else ""
        axes.set(xlabel="$u_0$", ylabel=f"{depth}$u_1$", xticks=[0, 1], yticks=[0, 1])
        axes.set_title("" if row else f"filter {filters[column]}", fontsize="medium")
        axes.label_outer()
    figure.colorbar(
        drawn, ax=grid, label="$g(u)$", shrink=0.8, pad=0.02, aspect=12 * len(depths)
    )
    return figure


def usage(layer: BaseSplineConv, pseudo: Any) -> Any:
    """Draws `layer.usage(pseudo)`. Control points that never train are crossed out.

    Each control point of a third axis has a panel, and further axes are summed.

    Args:
        layer: A built layer.
        pseudo: `[E, D]` coordinates of a data set.
    """
    sizes, shares = _spline_of(layer).kernel_size, layer.usage(pseudo)
    title = f"{np.sum(shares == 0)} of {len(shares)} control points never train"
    shares = shares.reshape(-1, *(*sizes, 1, 1)[2::-1]).sum(axis=0)
    figure, [row] = panels(1, len(shares), 3 if len(shares) == 1 else 1.8, sharey=True)
    if len(sizes) != 2:
        figure.set_figheight(2 if len(sizes) == 1 else 2.7)
    limits = (max(shares[shares > 0].min(), shares.max() / 1e4) / 2, shares.max())
    for index, axes in enumerate(row):
        image = np.ma.masked_equal(shares[index], 0)
        drawn = axes.imshow(image, origin="lower", norm="log", clim=limits)
        axes.scatter(*np.argwhere(shares[index] == 0).T[::-1], 30, "grey", marker="x")
        axes.locator_params(integer=True, min_n_ticks=1)
        axes.set(xlabel="point on axis 0", aspect="auto")
        axes.set_title(f"point {index} on axis 2" * (len(sizes) > 2), fontsize="medium")
    row[0].set_ylabel("point on axis 1")
    row[0].yaxis.set_visible(len(sizes) > 1)
    figure.colorbar(drawn, ax=row, label="share of the data", pad=0.03)
    figure.suptitle(title, fontsize="medium")
    return figure


def _spline_of(layer: BaseSplineConv) -> Spline:
    if not isinstance(layer, BaseSplineConv):
        raise TypeError(
            f"`layer` must be a SplineConv. Received: {type(layer).__name__}."
        )
    return layer._built_spline()
