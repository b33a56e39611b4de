"""Splits each log in two, so that a choice made on one half is judged on the other."""

from typing import Any

import numpy as np

from jaxbandits.core.component import Component
from jaxbandits.core.errors import RefusalError
from jaxbandits.core.sweep import Sweep
from jaxbandits.envs import Replay

_BY_ROW = ("actions", "rewards", "propensities", "features", "contexts")


def half_of(env: Any, which: int, horizon: int) -> Any:
    """`env` with half `which`, 0 or 1, of the rows of any log in it; with no log, `env` itself."""
    if isinstance(env, Replay):
        return _half_log(env, which, horizon)
    if isinstance(env, Sweep):
        halves = [half_of(value, which, horizon) for value in env.values]
        same = all(new is old for new, old in zip(halves, env.values, strict=True))
        return env if same else Sweep(halves, env.name, env.labels, env.axis)
    if isinstance(env, Component) and "env" in (given := env.parameters()):
        inner = half_of(given["env"], which, horizon)
        return env if inner is given["env"] else type(env)(**given | {"env": inner})
    return env


def _half_log(log: Replay, which: int, horizon: int) -> Replay:
    if horizon > log.rows // 2:
        raise RefusalError(
            f"tune chooses on half of a log's {log.rows:,} rows and reports on the other half: "
            f"use horizon={log.rows // 2}, or less."
        )
    rows = np.sort(np.array_split(np.random.default_rng(0).permutation(log.rows), 2)[which])
    given = log.parameters()
    given |= {name: np.asarray(given[name])[rows] for name in _BY_ROW if np.ndim(given[name])}
    if log.reward_range is None:  # both halves declare the same
        given["reward_range"] = log.spec().reward_range
    return Replay(**given)
