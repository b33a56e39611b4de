"""Chooses a policy's parameters on one set of trials, and reports them on another."""

import dataclasses
import math
from pathlib import Path

import numpy as np
import optax
import pandas as pd
import xarray as xr

from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import RefusalError
from jaxbandits.core.grid import Grid
from jaxbandits.core.policy import Policy
from jaxbandits.core.storage import PathLike
from jaxbandits.core.sweep import Sweep
from jaxbandits.results import statistics
from jaxbandits.results.dataset import RESERVED
from jaxbandits.results.result import Result
from jaxbandits.results.setup import Setup
from jaxbandits.study import gradient
from jaxbandits.study.batch import run_jobs
from jaxbandits.study.held_out import halves
from jaxbandits.study.job import Job
from jaxbandits.study.simulate import simulate

_FIRST_ROUND = 256
_LEVEL = 0.999  # that no round drops the best cell, where means are near normal


@dataclasses.dataclass(frozen=True)
class Tuning:
    """What `tune` returns.

    Attributes:
        best: the winning policy.
        result: the winner on fresh trials, which the choice has not flattered.
        search: a row for each cell, or each gradient step, on the trials that made the choice.
    """

    best: Policy
    result: Result
    search: pd.DataFrame

    def __repr__(self) -> str:
        return f"Best: {self.best}\nOn fresh trials of {self.result}"


def tune(
    policy: Policy,
    env: Environment | Sweep,
    *,
    horizon: int,
    trials: int,
    seed: int = 0,
    drop: bool = False,
    optimizer: optax.GradientTransformation | None = None,
    iterations: int = 100,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Tuning:
    """Find the values of the policy's sweeps with the least mean regret.

    Sweeps in `env` are averaged over. On a log, reward is maximised on a random half of the
    rows, and reported on the other half.

    Args:
        trials: for each cell, or each gradient step; and for the report on fresh trials.
        seed: the search and the report each derive their own from it, so that no later run meets
            the trials that chose the winner.
        drop: race the cells over doubling numbers of trials, and drop each as soon as a paired
            test shows it to be worse than the leader.
        optimizer: tune by policy gradient instead, with `iterations` steps of an optax optimiser
            such as `optax.adam(0.2)`, between each sweep's lowest and highest value.
    """
    setup = Setup(policy, env, horizon, trials, seed)
    seen, unseen = halves(env, setup.horizon)
    # Neither is `seed`, on which the winner is likely to be run next.
    fresh, choosing = np.random.SeedSequence(setup.seed).generate_state(2, np.uint64) >> 1
    setup = dataclasses.replace(setup, env=seen, seed=choosing)
    grid = Grid(policy, env, RESERVED)
    if not (own := Grid(policy, None, ()).axes):
        raise RefusalError(f"{policy} has nothing to tune: give a parameter as jb.Sweep([...]).")
    if len(own) + len(grid.env_axes) != len(grid.axes):
        raise RefusalError("A sweep moves both the policy and the environment: give each its own.")
    if optimizer is not None:
        if drop or checkpoint is not None:
            raise RefusalError("drop and checkpoint apply to a grid: leave them or optimizer out.")
        best, search = gradient.descend(setup, optimizer, iterations, progress)
    else:
        best, search = _race(setup, drop, checkpoint, progress)
    folder = None if checkpoint is None else Path(checkpoint, "report")
    result = simulate(
        best,
        unseen,
        horizon=horizon,
        trials=trials,
        seed=fresh,
        checkpoint=folder,
        progress=progress,
    )
    return Tuning(best, result, search)


def _race(
    setup: Setup, drop: bool, checkpoint: PathLike | None, progress: bool | None
) -> tuple[Policy, pd.DataFrame]:
    grid = Grid(setup.policy, None, RESERVED)
    rounds = max(math.ceil(math.log2(setup.trials / _FIRST_ROUND)), 0) if drop else 0
    ends = [_FIRST_ROUND * 2**n for n in range(rounds)] + [setup.trials]
    policies = [policy for policy, _ in grid.cells()]
    alive, losses = np.arange(grid.size), np.empty((grid.size, 0))
    means, errors, counts = np.zeros((3, grid.size))
    for end in ends:
        entrants = Sweep([policies[i] for i in alive], "contender_", alive)
        stage = dataclasses.replace(setup, policy=entrants, trials=end)
        job = Job(stage, [setup.horizon], first_trial=losses.shape[1])
        folder = None if checkpoint is None else Path(checkpoint, f"round-{end}")
        data = run_jobs({"": job}, progress, folder)[""]
        values = statistics.outcome(data)
        if values.isnull().any():
            raise RefusalError("Some trials used no row of the log: tune on a longer horizon.")
        sign = 1 if values.name == "final_regret" else -1
        new = sign * values.values.reshape(len(alive), -1, values.sizes["trial"]).mean(1)
        losses = np.concatenate([losses, new], 1)
        shared = np.broadcast_to(statistics.shared_error(data), values.shape[:-1])
        errors[alive] = np.hypot(_error(losses), shared.reshape(len(alive), -1).mean(1))
        means[alive], counts[alive] = losses.mean(1), end
        if end < setup.trials:
            behind = losses - losses[losses.mean(1).argmin()]
            margin = statistics.critical_value(_LEVEL, end, rounds * grid.size)
            kept = behind.mean(1) <= margin * _error(behind)
            alive, losses = alive[kept], losses[kept]

    places = dict(zip(grid.axes, np.unravel_index(range(grid.size), grid.shape), strict=True))
    columns = {name: labels[places[axis]] for name, (axis, labels) in grid.coordinates.items()}
    measure = str(values.name).removeprefix("final_")
    columns |= {measure: sign * means, f"{measure}_se": errors, "trials": counts.astype(int)}
    return policies[alive[means[alive].argmin()]], pd.DataFrame(columns).set_index(list(grid.axes))


def _error(rows: np.ndarray) -> np.ndarray:
    return statistics.standard_error(xr.DataArray(rows, dims=("cell", "trial"))).values
