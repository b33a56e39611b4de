"""Labels a study's totals as an xarray Dataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from jaxbandits.core.environment import Environment
from jaxbandits.core.grid import Grid
from jaxbandits.engine.totals import Totals

FORMAT_VERSION = 1

_MEANINGS = {
    "final_regret": "cumulative pseudo-regret at the horizon",
    "final_reward": "total reward",
    "simple_regret": "gap of the most played arm",
    "regret": "cumulative pseudo-regret",
    "mean_regret": "mean cumulative pseudo-regret",
    "regret_std": "standard deviation of cumulative pseudo-regret over trials",
    "mean_reward": "mean reward at the step",
    "reward_std": "standard deviation of the step's reward over trials",
    "optimal_rate": "share of trials whose action at the step was optimal",
    "mean_episode_return": "mean total reward of the latest whole episode",
    "episode_return_std": "standard deviation over trials of that episode's total reward",
    "steps_per_episode": "length of an episode",
    "final_step": "horizon",
    "pulls": "mean pulls",
    "pulls_by_rank": "mean pulls of each trial's best arm (rank 0), next best, and so on",
}
_REPLAY_MEANINGS = {
    "final_reward": "total reward of the rows used",
    "mean_reward": "mean reward of the rows used so far",
    "reward_std": "standard deviation over trials of the mean reward of the rows used so far",
    "pulls": "mean times chosen, in unused rows too",
}
_EPISODIC_MEANINGS = {"optimal_rate": "share of trials whose latest whole episode was optimal"}
_NEED_NO_MEANS = (
    "final_reward",
    "mean_reward",
    "reward_std",
    "pulls",
    "steps_per_episode",
    "final_step",
    "mean_episode_return",
    "episode_return_std",
)

# What a sweep's dimension may not be called.
RESERVED = (
    "trial",
    "step",
    "arm",
    "rank",
    "policy",
    "label",
    "quantile",
    "place",
    "against",
    *_MEANINGS,
)


def build_dataset(
    grid: Grid,
    totals: Totals,
    steps: np.ndarray,
    envs: Sequence[Environment],
    attributes: dict[str, Any],
) -> xr.Dataset:
    sums = {k: v if "pulls" in k else _fitted(v, len(steps)) for k, v in totals.sums.items()}
    trials = len(totals.trials)
    columns: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    for name, values in totals.per_trial.items():
        extra = ("step",) if name == "regret" else ("arm",) * (values.ndim - 2)
        columns[name] = (
            ("trial", *extra),
            values[..., : len(steps)] if name == "regret" else values,
        )
    by_step = {
        "mean_regret": sums["regret"] / trials,
        "regret_std": _std(sums["regret"], sums["regret_squares"], trials),
        "mean_reward": sums["reward"] / trials,
        "reward_std": _std(sums["reward"], sums["reward_squares"], trials),
        "optimal_rate": sums["optimal"] / trials,
    }
    meanings = _MEANINGS
    if "unrated" in sums:  # a log's curve starts once every trial has used a row
        meanings = _MEANINGS | _REPLAY_MEANINGS
        for name in ("mean_reward", "reward_std"):
            by_step[name][sums["unrated"] > 0] = np.nan
    columns |= {name: (("step",), values) for name, values in by_step.items()}
    lengths = np.array([env.spec().episode_length or np.nan for env in envs], float)
    if np.isfinite(lengths).any():
        meanings = meanings | _EPISODIC_MEANINGS
        columns["steps_per_episode"] = ((), lengths)
        by_episode = {
            "optimal_rate": by_step["optimal_rate"],
            "mean_episode_return": sums["return"] / trials,
            "episode_return_std": _std(sums["return"], sums["return_squares"], trials),
        }
        unfinished = steps < lengths[:, None]
        for name, values in by_episode.items():
            columns[name] = (("step",), np.where(unfinished, np.nan, values))
    if grid.sweeps_horizon:
        columns["final_step"] = ((), grid.horizons.astype(float))
        cell, step = np.nonzero(steps > grid.horizons[:, None])
        for dimensions, values in columns.values():
            if "step" in dimensions:
                values[cell, ..., step] = np.nan
    for name, dimension in (("pulls", "arm"), ("pulls_by_rank", "rank")):
        if name in sums:
            columns[name] = ((dimension,), sums[name] / trials)
    if not all(env.knows_regret for env in envs):
        columns = {k: v for k, v in columns.items() if k in _NEED_NO_MEANS or k not in _MEANINGS}

    variables = {
        name: (
            (*grid.axes, *dimensions),
            values.reshape((*grid.shape, *values.shape[1:])),
            {"long_name": meanings.get(name, name.replace("_", " "))},
        )
        for name, (dimensions, values) in columns.items()
    }
    arms = np.arange(totals.arms.max())
    coordinates: dict[str, Any] = {
        "trial": np.arange(totals.trials.start, totals.trials.stop),
        "step": steps,
        "arm": arms,
    }
    if "pulls_by_rank" in variables:
        coordinates["rank"] = arms
    labels = [env.arm_labels() or () for env in envs]
    if any(labels):
        table = np.array([[*own, *[""] * (len(arms) - len(own))] for own in labels], object)
        by_cell = ((*grid.axes, "arm"), table.reshape(*grid.shape, -1))
        coordinates["label"] = ("arm", table[0]) if len(set(labels)) == 1 else by_cell
    attributes = {"format_version": FORMAT_VERSION} | attributes
    return xr.Dataset(variables, grid.coordinates | coordinates, attributes)


def _fitted(curves: np.ndarray, steps: int) -> np.ndarray:
    """Without an unrecorded last step; or padded, where only short horizons have these curves."""
    missing = max(steps - curves.shape[1], 0)
    return np.pad(curves[:, :steps], ((0, 0), (0, missing)), constant_values=np.nan)


def _std(total: np.ndarray, squares: np.ndarray, count: int) -> np.ndarray:
    if count < 2:
        return np.full_like(total, np.nan)
    return np.sqrt(np.maximum(squares - total**2 / count, 0) / (count - 1))
