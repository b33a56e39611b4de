"""Curves over the steps, with 95% bands, and one trial's actions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxbandits.results import cells, intervals, statistics
from jaxbandits.results.figures import style

Results = Mapping[str, xr.Dataset]
Band = Callable[[xr.Dataset], tuple[Any, Any, Any]]


def regret(ax: Axes, results: Results) -> tuple[str, str]:
    _curves(ax, results, lambda data: _mean_band(data, "regret"))
    return "Step", "Mean cumulative regret"


def reward(ax: Axes, results: Results) -> tuple[str, str]:
    _curves(ax, results, lambda data: _mean_band(data, "reward"))
    if "rows_used" in next(iter(results.values())):
        return "Rows of the log", "Average reward of the rows used so far"
    return "Step", "Average reward"


def optimal_rate(ax: Axes, results: Results) -> tuple[str, str]:
    def band(data: xr.Dataset) -> tuple[Any, Any, Any]:
        rate = statistics.require(data, "optimal_rate")
        if "averaged" in data.attrs:
            return rate, rate, rate
        return rate, *intervals.of_share(rate, data.sizes["trial"], 0.95)

    _curves(ax, results, band)
    ax.set_ylim(0, 1.02)
    episodic = any("steps_per_episode" in data for data in results.values())
    return "Step", f"Share of optimal {'episodes' if episodic else 'actions'}"


def quantiles(ax: Axes, results: Results) -> tuple[str, str]:
    def band(data: xr.Dataset) -> tuple[Any, Any, Any]:
        middle, low, high = statistics.require(data, "regret").quantile(
            [0.5, 0.1, 0.9], "trial", method="inverted_cdf"
        )
        return middle, low, high

    _curves(ax, results, band)
    return "Step", "Regret: median, and 10% to 90% of trials"


def actions(ax: Axes, trajectory: xr.Dataset) -> tuple[str, str]:
    steps, chosen = trajectory["step"].values, trajectory["action"].values
    kinds = {"action": np.ones(len(steps), bool)}
    if "means" in trajectory:
        means = trajectory["means"].broadcast_like(trajectory["action"]).transpose("step", "arm")
        best = means.values[np.arange(len(steps)), chosen] == means.values.max(1)
        kinds = {"optimal": best, "not optimal": ~best}
    for (name, own), look in zip(kinds.items(), style.line_styles(len(kinds)), strict=True):
        marks = {"markersize": 8, "color": look["color"], "rasterized": len(steps) > 10_000}
        ax.plot(steps[own], chosen[own], "|", label=name, **marks)
    arms = trajectory.sizes["arm"]
    ax.set_ylim(-0.5, arms - 0.5)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    if "label" in trajectory.coords and arms <= 30:
        ax.set_yticks(range(arms), [style.literal(text, 30) for text in trajectory["label"].values])
    return "Step", f"Arm played in trial {trajectory['trial'].item()}"


def _mean_band(data: xr.Dataset, name: str) -> tuple[Any, Any, Any]:
    mean, trials = statistics.require(data, f"mean_{name}"), data.sizes["trial"]
    shared = statistics.shared_error(data) ** 2 * data.attrs["horizon"] / data["step"]
    half = (
        statistics.critical_value(0.95, trials)
        * (data[f"{name}_std"] ** 2 / trials + shared) ** 0.5
    )
    return mean, mean - half, mean + half


def _curves(ax: Axes, results: Results, band: Band) -> None:
    named = list(cells.named_cells(results))
    for (name, data), look in zip(named, style.line_styles(len(named), len(ax.lines)), strict=True):
        (middle, low, high), steps = band(data), data["step"]
        marker = "o" if len(steps) <= 12 else None
        ax.plot(steps, middle, label=style.literal(name), marker=marker, **look)
        if len(named) <= style.MOST_NAMED:
            ax.fill_between(steps, low, high, color=look["color"], alpha=0.2, linewidth=0)
