"""Figures of one result or several."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxbandits.core.description import suggestion
from jaxbandits.core.errors import RefusalError
from jaxbandits.results import cells
from jaxbandits.results.figures import at_horizon, over_time, style

Bounds = Mapping[str, Callable[[np.ndarray], Any]]

MOST_LINES = 1000

OVER_TIME = {
    "regret": over_time.regret,
    "reward": over_time.reward,
    "optimal_rate": over_time.optimal_rate,
    "quantiles": over_time.quantiles,
}
BY_MEASURE = {"parameter": at_horizon.parameter, "heatmap": at_horizon.heatmap}
KINDS: dict[str, Callable[..., tuple[str, str]]] = {
    **OVER_TIME,
    "distribution": at_horizon.distribution,
    "pulls": at_horizon.pulls,
    "ranks": at_horizon.ranks,
    **BY_MEASURE,
}


def plot(
    results: Mapping[str, xr.Dataset],
    kind: str | None,
    ax: Axes | None,
    scales: tuple[str | None, str | None],
    bounds: Bounds | None,
    measure: str | None,
    cell: Mapping[str, Any],
) -> Axes:
    results = cells.selected(results, cell)
    first = next(iter(results.values()))
    kind = kind or ("regret" if "mean_regret" in first else "reward")
    if kind not in KINDS:
        raise RefusalError(f"There is no figure {kind!r}. {suggestion(kind, KINDS)}")
    if bounds and kind not in OVER_TIME:
        raise RefusalError(f"bounds are drawn over time, on one of {list(OVER_TIME)}.")
    if measure and kind not in BY_MEASURE:
        raise RefusalError(f"measure applies only to {list(BY_MEASURE)}.")
    if kind not in BY_MEASURE and (count := sum(map(cells.count, results.values()))) > MOST_LINES:
        raise RefusalError(
            f"That would be {count:,} lines: name a cell, as in plot(c=0.5), or draw the mean over "
            'a sweep, as in average("problem").plot().'
        )
    ax = ax or style.new_axes()
    labels = KINDS[kind](ax, results, *[measure] * (kind in BY_MEASURE))
    for number, (name, bound) in enumerate((bounds or {}).items()):
        steps, dashes = first["step"].values, (8, 3, *(1, 3) * number)
        ax.plot(steps, bound(steps), color="0.35", lw=1, dashes=dashes, label=style.literal(name))
    for scale, set_scale in zip(scales, (ax.set_xscale, ax.set_yscale), strict=True):
        if scale:
            set_scale(scale)
    style.finish(ax, *labels)
    if kind == "heatmap":
        ax.grid(False)
    return ax


def plot_trajectory(trajectory: xr.Dataset, ax: Axes | None) -> Axes:
    ax = ax or style.new_axes()
    style.finish(ax, *over_time.actions(ax, trajectory))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
    return ax
