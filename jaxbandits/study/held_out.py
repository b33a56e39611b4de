"""Splits each log in two, so that a choice made on one half is judged on the other."""

import operator
from typing import Any

import numpy as np

from jaxbandits.components.component import Component
from jaxbandits.components.errors import RefusalError
from jaxbandits.components.sweep import Sweep
from jaxbandits.envs import Replay

_BY_ROW = ("actions", "rewards", "propensities", "features", "contexts")


def halves(env: Any, horizon: int) -> tuple[Any, ...]:
    """`env` with each half of the rows of any log in it; with no log, `env` itself twice."""
    if isinstance(env, Replay):
        return _split(env, horizon)
    if isinstance(env, Sweep):
        pairs = env.map(halves, horizon)
        if any(first is not second for first, second in pairs.values):
            return tuple(pairs.map(operator.getitem, which) for which in (0, 1))
    elif isinstance(env, Component) and "env" in (given := env.parameters()):
        inner = halves(given["env"], horizon)
        if inner[0] is not given["env"]:
            return tuple(type(env)(**given | {"env": own}) for own in inner)
    return env, env


def _split(log: Replay, horizon: int) -> tuple[Replay, ...]:
    if horizon > log.rows // 2:
        raise RefusalError(
            f"tune chooses on half of a log's {log.rows:,} rows and reports on the other half: "
            f"use horizon={log.rows // 2}, or less."
        )
    given = log.parameters()
    if log.reward_range is None:  # both halves declare the same
        given["reward_range"] = log.spec().reward_range
    columns = {name: given[name] for name in _BY_ROW if isinstance(given[name], np.ndarray)}
    parts = map(np.sort, np.array_split(np.random.default_rng(0).permutation(log.rows), 2))
    own: list[dict[str, Any]] = [{k: v[rows] for k, v in columns.items()} for rows in parts]
    return tuple(Replay(**given | half) for half in own)
