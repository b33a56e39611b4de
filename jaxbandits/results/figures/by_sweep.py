"""A measure at the horizon, against one swept parameter or two."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes

from jaxbandits.components.description import suggestion
from jaxbandits.components.errors import RefusalError
from jaxbandits.results import cells, measures
from jaxbandits.results.figures import lines, style, units
from jaxbandits.results.figures.options import Options

_MOST_TICKS = 12
_MOST_MARKED = 20  # points on a line; more get a band in place of bars


def parameter(ax: Axes, results: cells.Results, options: Options) -> tuple[str, str]:
    """A result that lacks the x axis's sweep is a level line."""
    bands = {name: measures.at_horizon(data, options.measure) for name, data in results.items()}
    means = {name: band.middle for name, band in bands.items()}
    axes = _axes(results, means, options.x)
    ticks = list(dict.fromkeys(value for x in axes.values() for value in np.ravel(x).tolist()))
    numeric = all(x.dtype.kind in "iuf" for x in axes.values())
    if options.bounds and not numeric:
        raise RefusalError("A bound needs numbers on the x axis: choose another x.")
    unit = {name: _unit(results[name], x, options) for name, x in axes.items()}

    def places(name: str) -> xr.DataArray:
        if name not in axes:
            return xr.DataArray(np.nan)
        x = axes[name]
        return x / unit[name] if numeric else x.copy(data=np.vectorize(ticks.index)(x))

    arrays = {name: lines.rows(places(name), band) for name, band in bands.items()}
    along = {name: [*map(str, axes[name].dims)] if name in axes else [] for name in results}
    found = list(lines.each(ax, arrays, along, options))
    for line, look in found:
        points = line.values.reshape(4, -1)
        x, mean, low, high = points[:, np.argsort(points[0])]
        if np.isnan(x[0]):
            ax.axhline(mean[0], **look)
            ax.axhspan(low[0], high[0], color=look["color"], alpha=0.2, linewidth=0)
        elif len(x) <= _MOST_MARKED:
            bars = np.maximum([mean - low, high - mean], 0)
            ax.errorbar(x, mean, bars, marker="o", ms=4, **look)
        else:
            ax.plot(x, mean, **look)
            if len(found) <= style.MOST_NAMED:
                lines.shade(ax, x, low, high, look)

    first = next(iter(results.values()))
    xlabel = ", ".join(dict.fromkeys(str(x.name) for x in axes.values()))
    if numeric:
        lines.overlay(ax, options.bounds, np.sort(ticks), list(unit.values()))
        ax.set_xscale(style.scale_for(np.array(ticks)))
        if xlabel == "arm":
            style.name_arms(ax.xaxis, first)
    else:
        labels = [style.literal(text, 48) for text in cells.distinct(ticks)]
        slant: dict[str, Any] = {"rotation": 20, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(ticks)), labels, **(slant if len("".join(labels)) > 60 else {}))
        ax.set_xlim(-0.5, len(ticks) - 0.5)
    xlabel += f" ({options.unit})" if options.unit else ""
    return xlabel, measures.title(first, options.measure, final=True)


def heatmap(ax: Axes, results: cells.Results, options: Options) -> tuple[str, str]:
    """Two sweeps as a grid, or two that move together, as in a random search, as points."""
    data = next(iter(results.values()))
    mean = measures.at_horizon(data, options.measure).middle
    names = [name for d in mean.dims for name in cells.parameters_along(mean, str(d))]
    if len(results) > 1 or len(names) != 2:
        raise RefusalError(
            f'plot("heatmap") needs one policy with two swept parameters, not {len(results)} with '
            f"{names}: choose a policy, and fix other sweeps by name, as in c=0.5."
        )
    if options.x not in (None, *names):
        raise RefusalError(f"There is no sweep {options.x!r}. {suggestion(str(options.x), names)}")
    if options.x == names[0]:
        mean, names = mean.transpose(), names[::-1]
    scale = options.colors or "viridis"
    if not (isinstance(scale, str) and scale in colormaps):
        raise RefusalError(f'colors={scale!r} must name a colour map, such as "magma".')
    colours: Any
    if mean.ndim == 1:
        x, y = (mean[name].values for name in reversed(names))
        colours = ax.scatter(x, y, c=mean, cmap=scale, edgecolors="white", s=60)
        for values, set_scale in ((x, ax.set_xscale), (y, ax.set_yscale)):
            if values.dtype.kind in "iuf":
                set_scale(style.scale_for(values))
    else:
        colours = ax.imshow(mean, cmap=scale, origin="lower", aspect="auto")
        for axis, name in zip((ax.yaxis, ax.xaxis), names, strict=True):
            size = mean[name].size
            places = range(0, size, -(-size // _MOST_TICKS))
            labels = cells.distinct(mean[name].values.tolist(), 3)
            axis.set_ticks(places, [style.literal(labels[place], 32) for place in places])
        if max(mean.shape) <= _MOST_TICKS:
            for (row, column), value in np.ndenumerate(mean):
                ink = style.ink_on(colours.to_rgba(value))
                ax.text(
                    column, row, cells.short(value, 3), ha="center", va="center", color=ink, size=8
                )
    title = measures.title(data, options.measure, final=True)
    ax.figure.colorbar(colours, ax=ax, label=style.literal(title))
    return names[1], names[0]


def _axes(
    results: cells.Results, means: Mapping[str, xr.DataArray], x: str | None
) -> dict[str, xr.DataArray]:
    """The x values of each result that has them.

    By default they are each policy's first sweep; if none has one, the measure's first dimension;
    and without that, the policies.
    """
    if x is None:
        own = {name: cells.policy_dimensions(data) for name, data in results.items()}
        if not any(own.values()):
            own = {
                k: [*cells.env_dimensions(results[k]), *map(str, v.dims)] for k, v in means.items()
            }
        chosen = {
            k: cells.parameters_along(means[k], dims[0])[0] for k, dims in own.items() if dims
        }
        if chosen:
            return {name: means[name][parameter] for name, parameter in chosen.items()}
    if x in (None, "policy"):
        return {name: xr.DataArray(name, name="policy") for name in results}
    known = {
        name: [*map(str, mean.dims), *(str(k) for k, c in mean.coords.items() if c.ndim == 1)]
        for name, mean in means.items()
    }
    if axes := {name: means[name][x] for name in results if x in known[name]}:
        return axes
    hint = suggestion(str(x), ["policy", *(name for own in known.values() for name in own)])
    raise RefusalError(f"There is no sweep {x!r} to put on the x axis. {hint}")


def _unit(data: xr.Dataset, x: xr.DataArray, options: Options) -> xr.DataArray:
    if options.unit and not (x.dtype.kind in "iuf" and (x == cells.horizon(data)).all()):
        raise RefusalError(f"unit applies to steps or the horizon, not {x.name}: leave it out.")
    return units.steps_in_unit(data, options)
