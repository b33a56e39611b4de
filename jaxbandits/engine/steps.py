"""Which steps are recorded."""

from collections.abc import Iterable

import numpy as np

from jaxbandits.core.errors import RefusalError

_LINEAR_POINTS, _LOG_POINTS = 200, 100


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
    if isinstance(record, range):
        record = np.arange(record.start, record.stop, record.step)
    steps = np.asarray(record)
    if steps.ndim != 1 or not steps.size or steps.dtype.kind not in "iuf":
        raise RefusalError(f"record={record!r} must list steps, such as [10, 100, {horizon}].")
    if (wrong := steps[~((steps >= 1) & (steps <= horizon) & (steps == steps.round()))]).size:
        raise RefusalError(f"record holds {wrong[0]}: steps are whole numbers from 1 to {horizon}.")
    return np.unique(steps.astype(np.int64))
