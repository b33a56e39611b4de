"""Trials stopped part of the way, in a form that any tile width or back end can take up."""

import dataclasses
from typing import Any, Self

import numpy as np

from jaxbandits.engine.program import Program
from jaxbandits.engine.snapshots import Arrays, nested, section
from jaxbandits.engine.tile import State
from jaxbandits.numerics.arrays import from_storable, to_storable

_TABLES = ("state", "curves", "shared", "sums")


@dataclasses.dataclass(frozen=True)
class Paused:
    """Trials that have all done `done` steps, of which `recorded` were recorded.

    Attributes:
        place: the devices that ran those steps.
        cell, trial: one entry a trial.
        state, curves: one row a trial: its own leaves, by number, and its recorded values.
        tile: for each trial, its row in `shared` and `sums`.
        shared, sums: one row for each tile that they ran in: the leaves that its trials had in
            common, and their sums at each recorded step.
        carries_sums: marks one trial of each tile. A sum cannot be split, so it goes with that one.
    """

    done: int
    recorded: int
    place: str
    cell: np.ndarray
    trial: np.ndarray
    tile: np.ndarray
    carries_sums: np.ndarray
    state: Arrays
    curves: Arrays
    shared: Arrays
    sums: Arrays

    def take(self, rows: np.ndarray) -> Self:
        tiles, tile = np.unique(self.tile[rows], return_inverse=True)
        changes: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in ("cell", "trial", "carries_sums")
        }
        for name, chosen in zip(_TABLES, (rows, rows, tiles, tiles), strict=True):
            changes[name] = {key: array[chosen] for key, array in getattr(self, name).items()}
        return dataclasses.replace(self, tile=tile, **changes)

    def arrays(self) -> Arrays:
        arrays = {name: np.asarray(x) for name, x in vars(self).items() if name not in _TABLES}
        for name in _TABLES:
            arrays |= nested(name, getattr(self, name))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        fields: dict[str, Any] = {
            name: x if x.ndim else x.item() for name, x in arrays.items() if "." not in name
        }
        fields |= {name: section(name, arrays) for name in _TABLES}
        return cls(**fields)

    def state_in(self, program: Program, real: np.ndarray) -> State:
        """A block's state, with these trials in its `real` lanes. The others copy a neighbour."""
        rows = real.cumsum().reshape(real.shape) - 1
        first = rows[np.arange(len(real)), real.argmax(1)]
        used = np.minimum(np.arange(program.capacity), len(real) - 1)
        lanes = np.where(real, rows, first[:, None])[used]
        shapes, leaves = program.tile.state, []
        for number, varies in enumerate(program.tile.varying):
            # A leaf that either back end holds once for a tile is the same in all its trials.
            key, chosen = str(number), lanes if varies else first[used]
            own = key in self.state
            leaf = self.state[key][chosen] if own else self.shared[key][self.tile[chosen]]
            if varies:
                leaf = np.moveaxis(leaf, 1, 1 + shapes[number].ndim)
            leaves.append(from_storable(leaf, shapes[number]))
        return leaves

    def sums_in(self, real: np.ndarray) -> Arrays:
        """The sums so far, with a row for each of the tiles that now hold these trials."""
        now, before = real.nonzero()[0][self.carries_sums], self.tile[self.carries_sums]
        moved = {name: np.zeros((len(real), *rows.shape[1:])) for name, rows in self.sums.items()}
        for name, rows in self.sums.items():
            np.add.at(moved[name], now, rows[before])
        return moved


def split_state(state: State, program: Program, real: np.ndarray) -> tuple[Arrays, Arrays]:
    """A block's state as the `state` and `shared` of `Paused`."""
    own, shared = {}, {}
    trees = (state, program.tile.state, program.tile.varying)
    for number, (leaf, shape, varies) in enumerate(zip(*trees, strict=True)):
        array = to_storable(leaf)[: len(real)]
        if varies:
            own[str(number)] = np.moveaxis(array, 1 + shape.ndim, 1)[real]
        else:
            shared[str(number)] = array
    return own, shared
