"""Figures of how trials end: distributions, arm shares, and the effect of parameters."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxbandits.core.errors import RefusalError
from jaxbandits.results import cells, statistics
from jaxbandits.results.figures import style
from jaxbandits.results.figures.over_time import Results

_MOST_BARS = 90
_MOST_TICKS = 12


def distribution(ax: Axes, results: Results) -> tuple[str, str]:
    named = list(cells.named_cells(results))
    for (name, data), look in zip(named, style.line_styles(len(named)), strict=True):
        ordered = np.sort(statistics.outcome(data).dropna("trial").values)[::-1]
        # Every trial of the tail, which is what matters, and a sample of the rest.
        ranks = np.unique(np.geomspace(1, len(ordered), 2000).round().astype(int))
        ax.step(
            ordered[ranks - 1],
            ranks / len(ordered),
            where="post",
            label=style.literal(name),
            **look,
        )
    ax.set_yscale("log")
    return f"Final {_measure(results)}", "Share of trials with at least this"


def pulls(ax: Axes, results: Results) -> tuple[str, str]:
    _shares(ax, results, "pulls")
    data = next(iter(results.values()))
    if "label" in data.coords and data["label"].ndim == 1 and data.sizes["arm"] <= 30:
        labels = [style.literal(text, 24) for text in data["label"].values]
        ax.set_xticks(data["arm"], labels, rotation=45, ha="right", rotation_mode="anchor")
    return "Arm", "Share of pulls"


def ranks(ax: Axes, results: Results) -> tuple[str, str]:
    _shares(ax, results, "pulls_by_rank")
    return "Rank of the arm (0 is the best)", "Share of pulls"


def parameter(ax: Axes, results: Results, measure: str | None = None) -> tuple[str, str]:
    """Each result against its policy's first sweep, or if no policy has one, the environment's.

    A result without that sweep is a level line.
    """
    swept = {name: cells.policy_dimensions(data) for name, data in results.items()}
    if not any(swept.values()):
        swept = {name: cells.env_dimensions(data) for name, data in results.items()}
    if not any(swept.values()):
        raise RefusalError('plot("parameter") needs a sweep, and nothing is swept.')
    over = {
        name: [d for d in cells.sweep_dimensions(data) if d not in swept[name][:1]]
        for name, data in results.items()
    }
    named, measure = list(cells.named_cells(results, over)), measure or _measure(results)
    along = [
        [data[cells.parameters_along(data, d)[0]] for d in cells.sweep_dimensions(data)]
        for _, data in named
    ]
    coordinates = [x for own in along for x in own]
    numeric = all(x.dtype.kind in "iuf" for x in coordinates)
    ticks = list(dict.fromkeys(value for x in coordinates for value in x.values.tolist()))

    for (name, data), own, look in zip(named, along, style.line_styles(len(named)), strict=True):
        values, label = _final(data, measure), style.literal(name)
        mean = values.mean("trial").values
        if not own:
            ax.axhline(float(mean), label=label, **look)
            continue
        error = statistics.whole_error(values, statistics.shared_error(data)).values
        half = statistics.critical_value(0.95, data.sizes["trial"]) * error
        x = own[0].values if numeric else np.array([ticks.index(v) for v in own[0].values.tolist()])
        order = np.argsort(x)
        ax.errorbar(x[order], mean[order], half[order], marker="o", ms=4, label=label, **look)
    if not numeric:
        labels = [style.literal(text, 48) for text in cells.distinct(ticks)]
        slant: dict[str, Any] = {"rotation": 20, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(ticks)), labels, **(slant if len("".join(labels)) > 60 else {}))
    elif 0 < 20 * min(ticks) < max(ticks):
        ax.set_xscale("log")
    return ", ".join(dict.fromkeys(str(x.name) for x in coordinates)), _title(measure)


def heatmap(ax: Axes, results: Results, measure: str | None = None) -> tuple[str, str]:
    """Two sweeps as a grid, or two that move together, as in a random search, as points."""
    data, measure = next(iter(results.values())), measure or _measure(results)
    dimensions = cells.sweep_dimensions(data)
    names = [name for dimension in dimensions for name in cells.parameters_along(data, dimension)]
    if len(results) > 1 or len(names) != 2:
        raise RefusalError(
            f'plot("heatmap") needs one policy with two swept parameters, not {len(results)} with '
            f"{names}: choose a policy, and fix other sweeps by name, as in c=0.5."
        )
    mean = _final(data, measure).mean("trial").values
    colours: Any
    if len(dimensions) == 1:
        x, y = (data[name].values for name in reversed(names))
        colours = ax.scatter(x, y, c=mean, cmap="viridis", edgecolors="white", s=60)
        for values, set_scale in ((x, ax.set_xscale), (y, ax.set_yscale)):
            if values.dtype.kind == "f" and 0 < 20 * values.min() < values.max():
                set_scale("log")
    else:
        colours = ax.imshow(mean, cmap="viridis", origin="lower", aspect="auto")
        for axis, name in zip((ax.yaxis, ax.xaxis), names, strict=True):
            places = range(0, data.sizes[name], -(-data.sizes[name] // _MOST_TICKS))
            labels = cells.distinct(data[name].values.tolist(), 3)
            axis.set_ticks(places, [style.literal(labels[place], 32) for place in places])
        if max(mean.shape) <= _MOST_TICKS:
            for (row, column), value in np.ndenumerate(mean):
                ink = "black" if colours.norm(value) > 0.6 else "white"
                ax.text(
                    column, row, cells.short(value, 3), ha="center", va="center", color=ink, size=8
                )
    ax.figure.colorbar(colours, ax=ax, label=_title(measure))
    return names[1], names[0]


def _shares(ax: Axes, results: Results, variable: str) -> None:
    named = list(cells.named_cells(results))
    looks, width = style.line_styles(len(named)), 0.8 / len(named)
    for number, ((name, data), look) in enumerate(zip(named, looks, strict=True)):
        share = statistics.require(data, variable).values / data.attrs["horizon"]
        places, label = np.arange(len(share)), style.literal(name)
        if len(share) * len(named) <= _MOST_BARS:
            ax.bar(
                places - 0.4 + (number + 0.5) * width,
                share,
                width,
                color=look["color"],
                label=label,
            )
        else:
            ax.plot(places, share, label=label, **look)
        if len(share) <= 30:
            ax.set_xticks(places)


def _measure(results: Results) -> str:
    return "regret" if "final_regret" in next(iter(results.values())) else "reward"


def _final(data: xr.Dataset, measure: str) -> xr.DataArray:
    if measure not in ("regret", "reward"):
        raise RefusalError(f'measure={measure!r} must be "regret" or "reward".')
    if measure == "reward" and "reward_rate" in data:
        return data["reward_rate"]
    values = statistics.require(data, f"final_{measure}")
    return values / data.attrs["horizon"] if measure == "reward" else values


def _title(measure: str) -> str:
    return "Mean final regret" if measure == "regret" else "Average reward a step"
