"""Figures of how trials end: distributions, and arm shares."""

import numpy as np
from matplotlib.axes import Axes

from jaxbandits.results import cells, measures, statistics
from jaxbandits.results.figures import lines, style
from jaxbandits.results.figures.options import Options

_MOST_BARS = 90


def distribution(ax: Axes, results: cells.Results, options: Options) -> tuple[str, str]:
    name = options.measure
    values = {policy: measures.by_trial(data, name) for policy, data in results.items()}
    for line, look in lines.each(ax, values, dict.fromkeys(values, ("trial",)), options):
        ordered = np.sort(line.dropna("trial").values)[::-1]
        # Every trial of the tail, which is what matters, and a sample of the rest.
        ranks = np.unique(np.geomspace(1, max(len(ordered), 1), 2000).round().astype(int))
        ranks = ranks[: len(ordered)]  # none, for an arm that the cell lacks
        ax.step(ordered[ranks - 1], ranks / len(ordered), where="post", **look)
    ax.set_yscale("log")
    title = measures.title(next(iter(results.values())), name, final=True).removeprefix("Mean ")
    return title.capitalize(), "Share of trials with at least this"


def pulls(ax: Axes, results: cells.Results, options: Options) -> tuple[str, str]:
    _shares(ax, results, "pulls", "arm", options)
    style.name_arms(ax.xaxis, next(iter(results.values())))
    return "Arm", "Share of pulls"


def ranks(ax: Axes, results: cells.Results, options: Options) -> tuple[str, str]:
    _shares(ax, results, "pulls_by_rank", "rank", options)
    return "Rank of the arm (0 is the best)", "Share of pulls"


def _shares(ax: Axes, results: cells.Results, name: str, along: str, options: Options) -> None:
    counts = {key: statistics.require(data, name) for key, data in results.items()}
    shares = {key: own / results[key]["pulls"].sum("arm") for key, own in counts.items()}
    found = list(lines.each(ax, shares, dict.fromkeys(shares, (along,)), options))
    width = 0.8 / len(found)
    for number, (share, look) in enumerate(found):
        places = np.atleast_1d(share[along])
        if len(places) * len(found) <= _MOST_BARS:
            centres = places - 0.4 + (number + 0.5) * width
            ax.bar(centres, share.values, width, color=look["color"], label=look.get("label"))
        else:
            ax.plot(places, share.values, **look)
        if len(places) <= 30:
            ax.set_xticks(places)
