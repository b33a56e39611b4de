"""Axes, colours and text for every figure. Nothing here changes matplotlib's settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import MaxNLocator

SIZE = (7.0, 4.4)
MOST_NAMED = 14

# Okabe and Ito's colours, less the yellow. Dashes tell lines apart in grey too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")


def new_axes() -> Axes:
    import matplotlib.pyplot as plt  # only now, since importing it can choose a back end

    return plt.subplots(figsize=SIZE, layout="constrained")[1]


def scale_for(values: np.ndarray) -> str:
    """Logarithmic for values that span a wide range, and lie more evenly on that scale."""

    def widest_gap(places: np.ndarray) -> float:
        return np.diff(places).max() / np.ptp(places)

    ordered = np.unique(values)
    if not 0 < 20 * ordered[0] < ordered[-1]:
        return "linear"
    return "log" if widest_gap(np.log(ordered)) <= widest_gap(ordered) else "linear"


def name_arms(axis: Axis, data: xr.Dataset) -> None:
    """Whole numbers as ticks; or the arms' labels, where all cells share them and they fit."""
    axis.set_major_locator(MaxNLocator(integer=True))
    if "label" in data.coords and data["label"].dims == ("arm",) and data.sizes["arm"] <= 30:
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        labels = [literal(text, 30) for text in data["label"].values]
        axis.set_ticks(data["arm"], labels, **(slant if isinstance(axis, XAxis) else {}))


def ink_on(background: Sequence[float]) -> str:
    red, green, blue, _ = background
    return "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 0.5 else "white"


def literal(text: Any, longest: int = 60) -> str:
    """A user's text as matplotlib must be given it: never mathematics, never a hidden label."""
    text = str(text)
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return (" " * text.startswith("_") + text).replace("$", r"\$")


def finish(ax: Axes, xlabel: str, ylabel: str) -> Axes:
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel), axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    handles: Sequence[Artist] = ax.get_legend_handles_labels()[0]
    if len(handles) > MOST_NAMED + len(DASHES):  # a sample of them shows how the colours run
        handles = [handles[i] for i in np.linspace(0, len(handles) - 1, 8).round().astype(int)]
    if handles:
        outside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        place = outside if len(handles) > 7 else {"loc": "best"}
        ax.legend(handles=handles, fontsize="small", edgecolor="none", **place)
    return ax
