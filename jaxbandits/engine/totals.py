"""Adds finished blocks into a study's float64 totals, on the host."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxbandits.core.recorder import Final
from jaxbandits.engine import records
from jaxbandits.engine.block import Block, Progress
from jaxbandits.engine.snapshots import Arrays, nested, rows_of, section


class Totals:
    """Plain sums and per-trial values, by name, each with the cell as its first axis.

    Tiles are added one by one in a fixed order, so the sums do not depend on the thread count.
    An array is as large as its largest cell's.

    Attributes:
        sums: over trials; a curve's has the recorded steps as its next axis.
        counts: of the trials in each sum, which is 0 where a cell lacks the entry.
        per_trial: `[cells, trials, ...]`; NaN where a cell lacks the entry.
        places: the devices that trials ran on, each with a number from 1.
        place: that number for each finished trial, and 0 for the others, `[cells, trials]`.
    """

    def __init__(self, trials: range, cells: int) -> None:
        self.trials = trials
        self.sums: Arrays = {}
        self.counts: Arrays = {}
        self.per_trial: Arrays = {}
        self.places: dict[str, int] = {}
        self.place = np.zeros((cells, len(trials)), np.uint16)

    def add(self, block: Block, place: str) -> None:
        assert block.progress is not None
        sums, per_trial = recorded_so_far(block, block.progress)
        shapes = {name: (1, *rows.shape[2:]) for name, rows in sums.items()}
        for final, lanes in finished(block):
            if final.averaged:
                real = block.real.reshape(len(lanes), *[1] * (lanes.ndim - 2), -1)
                sums[final.name] = lanes.sum(-1, float, where=real)
                shapes[final.name] = lanes.shape[1:-1]
            else:
                per_trial[final.name] = np.moveaxis(lanes, -1, 1)[block.real].astype(float)
        trials = block.real.sum(1)
        for name, rows in sums.items():
            self._add(self.sums, name, block.cell, rows)
            self._add(
                self.counts, name, block.cell, np.multiply.outer(trials, np.ones(shapes[name]))
            )
        self._set_trials(*block.trials(), self._number(place), per_trial)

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
            **nested("counts", self.counts),
            **nested("per_trial", rows),
        }

    def absorb(self, arrays: Arrays, renumbering: np.ndarray) -> None:
        """Take in other trials of some cells. `renumbering` pairs their numbers there and here."""
        rows, cell = rows_of(arrays["cell"], renumbering)
        if not rows.size:
            return
        there, here = renumbering.T
        for kind, own in (("sums", self.sums), ("counts", self.counts)):
            for name, theirs in section(kind, arrays).items():
                self._add(own, name, here, theirs[there])
        numbers = np.array([0, *map(self._number, arrays["places"].tolist())])
        values = {name: array[rows] for name, array in section("per_trial", arrays).items()}
        self._set_trials(cell, arrays["trial"][rows], numbers[arrays["place"][rows]], values)

    def _number(self, place: str) -> int:
        return self.places.setdefault(place, len(self.places) + 1)

    def _add(self, tables: Arrays, name: str, cells: np.ndarray, rows: np.ndarray) -> None:
        table = _with_room(tables, name, (len(self.place), *rows.shape[1:]), 0, float)
        rows = fitted(rows, (len(rows), *table.shape[1:]), 0)
        size = table[0].size
        np.add.at(
            table.reshape(-1), (cells[:, None] * size + np.arange(size)).ravel(), rows.ravel()
        )

    def _set_trials(self, cell: np.ndarray, trial: np.ndarray, place: Any, values: Arrays) -> None:
        trial = trial - self.trials.start
        if self.place[cell, trial].any():
            raise RuntimeError("A trial was about to be counted twice.")
        self.place[cell, trial] = place
        for name, rows in values.items():
            shape = (*self.place.shape, *rows.shape[1:])
            table = _with_room(self.per_trial, name, shape, np.nan, rows.dtype)
            table[cell, trial, *map(slice, rows.shape[1:])] = rows


def finished(block: Block) -> Iterator[tuple[Final, np.ndarray]]:
    """Each final value of a finished block, `[tiles, ..., width]`."""
    tile = block.program.tile
    for final, varies in zip(block.outputs()[1].finals, tile.finals_vary, strict=True):
        value = jax.tree.map(lambda x, own: x if own else x[..., None], final.value, varies.value)
        lanes = final.finish(value) if final.finish else value
        yield final, np.broadcast_to(lanes, (*lanes.shape[:-1], tile.lanes.width))


def recorded_so_far(block: Block, progress: Progress) -> tuple[Arrays, Arrays]:
    """At each recorded step, an earlier run's too: each tile's sums, and each trial's curves."""
    own = block.records(progress)
    sums, curves = records.sums_and_curves(
        block.program.tile.curves if own else (), own, block.real
    )
    if (before := block.before) is None:
        return sums, curves
    return _joined(before.sums_in(block.real), sums), _joined(before.curves, curves)


def fitted(array: np.ndarray, shape: tuple[int, ...], filler: float) -> np.ndarray:
    """Cut or padded at the end of each axis."""
    array = array[tuple(map(slice, shape))]
    missing = [(0, wanted - size) for size, wanted in zip(array.shape, shape, strict=True)]
    return array if array.shape == shape else np.pad(array, missing, constant_values=filler)


def _with_room(
    tables: Arrays, name: str, shape: tuple[int, ...], filler: float, dtype: Any
) -> np.ndarray:
    table = tables[name] if name in tables else np.full(shape, filler, dtype)
    tables[name] = np.ascontiguousarray(fitted(table, tuple(map(max, table.shape, shape)), filler))
    return tables[name]


def _joined(before: Arrays, after: Arrays) -> Arrays:
    return before | {name: np.concatenate([before[name], after[name]], 1) for name in after}
