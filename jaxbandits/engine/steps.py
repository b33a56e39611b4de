"""Which steps are recorded."""

from collections.abc import Iterable

import numpy as np

from jaxbandits.components.errors import RefusalError
from jaxbandits.system.memory import require_memory

_LINEAR_POINTS, _LOG_POINTS = 200, 100
STEP_BYTES = 100  # of a cell's curves at one recorded step, and of the work on them


def recorded_steps(horizon: int, record: Iterable[int] | None) -> np.ndarray:
    """Sorted and distinct. By default, evenly spaced on a linear axis and on a log one."""
    if record is None:
        if horizon <= _LINEAR_POINTS + _LOG_POINTS:
            return np.arange(1, horizon + 1)
        linear = np.linspace(0, horizon, _LINEAR_POINTS + 1)[
            1:
        ]  # round numbers, for a round horizon
        both = np.concatenate([linear, np.geomspace(1, horizon, _LOG_POINTS)])
        return np.unique(both.round().astype(np.int64))
    if isinstance(record, range) and record:
        _require_steps(np.array([record[0], record[-1]], object), horizon)
        require_memory({f"{len(record):,} recorded steps: record fewer": STEP_BYTES * len(record)})
        record = np.arange(record.start, record.stop, record.step)
    steps = np.asarray(record)
    if steps.ndim != 1 or not steps.size or steps.dtype.kind not in "iuf":
        raise RefusalError(f"record={record!r} must list steps, such as [10, 100, {horizon}].")
    _require_steps(steps, horizon)
    return np.unique(steps.astype(np.int64))


def _require_steps(steps: np.ndarray, horizon: int) -> None:
    with np.errstate(invalid="ignore"):
        wrong = steps[~((steps >= 1) & (steps <= horizon) & (steps % 1 == 0))]
    if wrong.size:
        raise RefusalError(f"record holds {wrong[0]}: steps are whole numbers from 1 to {horizon}.")
