"""Progress as named arrays, with a row for each trial, in the order of their cells."""

from collections.abc import Mapping

import numpy as np

Arrays = dict[str, np.ndarray]


def nested(name: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{name}.{key}": array for key, array in arrays.items()}


def section(name: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """The inverse of `nested`."""
    start = f"{name}."
    return {key.removeprefix(start): arrays[key] for key in arrays if key.startswith(start)}


def rows_of(cell: np.ndarray, renumbering: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of some cells, and each row's new cell. `renumbering` holds pairs (old, new)."""
    old, new = renumbering.T
    first = np.searchsorted(cell, old)
    counts = np.searchsorted(cell, old, side="right") - first
    rows = np.arange(counts.sum()) + np.repeat(first - (counts.cumsum() - counts), counts)
    return rows, np.repeat(new, counts)


def spans(cell: np.ndarray, trial: np.ndarray, done: int) -> np.ndarray:
    """A row (cell, first trial, end, steps done) for each run of consecutive trials."""
    first = np.flatnonzero((np.diff(cell, prepend=-1) != 0) | (np.diff(trial, prepend=-2) != 1))
    ends = trial[first] + np.diff(first, append=len(trial))
    return np.stack([cell[first], trial[first], ends, np.full(len(first), done)], 1)
