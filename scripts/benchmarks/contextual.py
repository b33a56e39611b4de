"""LinUCB against the baseline; the other contextual policies; the memory that a data set takes."""

import numpy as np

from benchmarks.harness import print_table, race, simulation, timed
from jaxbandits import envs, policies
from jaxbandits.core import trial
from jaxbandits.engine.schedule import Schedule
from jaxbandits.metrics.selection import Statistics

# Dimension, trials, steps. Past 32,768 steps the regression's sums are compensated.
LINUCB = [
    (2, 8_192, 1_000),
    (5, 5_003, 997),
    (8, 4_096, 2_000),
    (8, 256, 40_000),
    (13, 2_003, 1_009),
    (32, 1_024, 1_000),
]
OTHERS = [
    (policies.LinUCB(), envs.Linear(8, 10), 4_096),
    (policies.LinTS(), envs.Linear(8, 10), 4_096),
    (policies.LinTS(learn_noise=True), envs.Linear(8, 10, shared=True), 4_096),
    (policies.LogisticTS(), envs.Logistic(8, 10), 4_096),
    (policies.NeuralEpsilonGreedy(), envs.Wheel(), 512),
    (policies.NeuralLinear(), envs.Wheel(), 128),
]


def speed(policy, env, trials, horizon=1_000):
    call = simulation(policy, env, trials, horizon)
    first, warm = timed(call)[0], timed(call)[0]
    return {
        "policy": policy,
        "env": env,
        "M steps/s": trials * horizon / warm / 1e6,
        "first call, extra s": max(first - warm, 0),
    }


def footprint(rows, dim=16):
    rng = np.random.default_rng(0)
    env = envs.Classification(rng.normal(size=(rows, dim)), rng.integers(10, size=rows))
    cell = trial.prepare(policies.LinUCB(), env, 1_000)
    (group,) = Schedule([cell], range(1_024), Statistics()).groups
    return {
        "rows": rows,
        "bytes a trial": group.program.tile.trial_bytes,
        "M steps/s": speed(policies.LinUCB(), env, 1_024)["M steps/s"],
    }


def run():
    print_table(
        race("linucb", dim, policies.LinUCB(1, 1), envs.Linear(dim, 10), trials, horizon)
        for dim, trials, horizon in LINUCB
    )
    print_table(speed(*case) for case in OTHERS)
    print_table(footprint(rows) for rows in (1_000, 1_000_000))
