"""Adds finished blocks into a study's float64 totals, on the host."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxbandits.core.fields import PyTree
from jaxbandits.engine.block import Block, Progress
from jaxbandits.engine.snapshots import Arrays, nested, rows_of, section


class Totals:
    """Plain sums and per-trial values, by name, each with the cell as its first axis.

    Tiles are added one by one in a fixed order, so the sums do not depend on the thread count.

    Attributes:
        arms: each cell's number of arms. What a cell lacks, such as an arm, is NaN.
        sums: over trials, `[cells, recorded steps]` or `[cells, arms]`.
        per_trial: `[cells, trials, ...]`.
        places: the devices that trials ran on, each with a number from 1.
        place: that number for each finished trial, and 0 for the others, `[cells, trials]`.
    """

    def __init__(self, trials: range, arms: np.ndarray) -> None:
        self.trials, self.arms = trials, arms
        self.sums: dict[str, np.ndarray] = {}
        self.per_trial: dict[str, np.ndarray] = {}
        self.places: dict[str, int] = {}
        self.place = np.zeros((len(arms), len(trials)), np.uint16)

    def add(self, block: Block, place: str) -> None:
        assert block.progress is not None
        sums, curves = recorded_so_far(block, block.progress)
        closing = block.outputs()[1]
        tile = block.program.tile
        real = block.real
        pulls = np.asarray(closing.pulls) * real[:, None]
        gaps = closing.gaps if tile.gaps_vary else closing.gaps[..., None]

        sums["pulls"] = pulls.sum(2, np.int64)
        values: dict[str, Any] = {"final_reward": _total(closing.reward), **closing.reports}
        if not tile.stationary:
            values["final_regret"] = _total(closing.regret)
        else:
            values["final_regret"] = (pulls * gaps.astype(np.float64)).sum(1)
            ranked = pulls if tile.gaps_vary else sums["pulls"][..., None]
            order = np.argsort(gaps, 1, kind="stable")
            sums["pulls_by_rank"] = np.take_along_axis(ranked, order, 1).sum(2, np.int64)
            favourites = pulls == pulls.max(1, keepdims=True)
            values["simple_regret"] = (gaps * favourites).sum(1) / favourites.sum(1)

        for name, rows in sums.items():
            self._add_sums(name, block.cell, rows)
        by_trial = {name: np.moveaxis(lanes, -1, 1)[real] for name, lanes in values.items()}
        self._set_trials(*block.trials(), self._number(place), by_trial | curves)

    def arrays(self) -> Arrays:
        """The finished trials, in the form that `absorb` takes."""
        cell, index = self.place.nonzero()
        rows = {name: values[cell, index] for name, values in self.per_trial.items()}
        return {
            "cell": cell.astype(np.int32),
            "trial": (index + self.trials.start).astype(np.int32),
            "place": self.place[cell, index],
            "places": np.array(list(self.places), str),
            **nested("sums", self.sums),
            **nested("per_trial", rows),
        }

    def absorb(self, arrays: Arrays, renumbering: np.ndarray) -> None:
        """Take in other trials of some cells. `renumbering` pairs their numbers there and here."""
        rows, cell = rows_of(arrays["cell"], renumbering)
        if not rows.size:
            return
        there, here = renumbering.T
        for name, theirs in section("sums", arrays).items():
            if not np.isnan(theirs[there]).all():
                own = self._sums(name, theirs.shape[1])
                theirs = theirs[there, : own.shape[1]]
                ours = own[here, : theirs.shape[1]]
                both = ours + theirs
                own[here, : theirs.shape[1]] = np.where(np.isnan(both), np.fmax(ours, theirs), both)
        numbers = np.array([0, *map(self._number, arrays["places"].tolist())])
        values = {name: array[rows] for name, array in section("per_trial", arrays).items()}
        self._set_trials(cell, arrays["trial"][rows], numbers[arrays["place"][rows]], values)

    def _number(self, place: str) -> int:
        return self.places.setdefault(place, len(self.places) + 1)

    def _sums(self, name: str, size: int) -> np.ndarray:
        if name not in self.sums:
            length = self.arms.max() if "pulls" in name else size
            self.sums[name] = np.full((len(self.arms), length), np.nan)
        return self.sums[name]

    def _add_sums(self, name: str, cells: np.ndarray, rows: np.ndarray) -> None:
        size = rows.shape[1]
        total = self._sums(name, size)
        total[cells[np.isnan(total[cells, 0])], :size] = 0
        places = cells[:, None] * total.shape[1] + np.arange(size)
        np.add.at(total.reshape(-1), places.ravel(), rows.astype(np.float64).ravel())

    def _set_trials(self, cell: np.ndarray, trial: np.ndarray, place: Any, values: Arrays) -> None:
        trial = trial - self.trials.start
        if self.place[cell, trial].any():
            raise RuntimeError("A trial was about to be counted twice.")
        self.place[cell, trial] = place
        for name, rows in values.items():
            if name not in self.per_trial:
                last = (self.arms.max(),) if rows.ndim > 1 and name != "regret" else rows.shape[1:]
                dtype = rows.dtype if name == "regret" else float
                self.per_trial[name] = np.full((*self.place.shape, *last), np.nan, dtype)
            common = tuple(map(slice, map(min, rows.shape[1:], self.per_trial[name].shape[2:])))
            self.per_trial[name][cell, trial, *common] = rows[:, *common]


def recorded_so_far(block: Block, progress: Progress) -> tuple[Arrays, Arrays]:
    """At each recorded step, an earlier run's too: each tile's sums, and each trial's curves."""
    sums: Arrays = {}
    curves: Arrays = {}
    if records := block.records(progress):
        sums = {name: records[name] for name in ("optimal", "unrated") if name in records}
        for name in filter(records.__contains__, ("regret", "reward", "return")):
            sums[name] = records[name]
            sums[f"{name}_squares"] = _squares(records, name, block.real.sum(1))
        if "curves" in records:
            curves["regret"] = np.moveaxis(records["curves"], -1, 1)[block.real]
    if (before := block.before) is None:
        return sums, curves
    return _joined(before.sums_in(block.real), sums), _joined(before.curves, curves)


def _joined(before: Arrays, after: Arrays) -> Arrays:
    return before | {name: np.concatenate([before[name], after[name]], 1) for name in after}


def _total(parts: PyTree) -> np.ndarray:
    return np.asarray(jax.tree.leaves(parts), np.float64).sum(0)


def _squares(records: Mapping[str, np.ndarray], name: str, counts: np.ndarray) -> np.ndarray:
    """Each tile's sum of squares about 0."""
    total, centre, squares = (
        records[name + end].astype(float) for end in ("", "_centre", "_squares")
    )
    count = counts[:, None]
    return np.maximum(squares - (total - count * centre) ** 2 / count, 0) + total**2 / count
