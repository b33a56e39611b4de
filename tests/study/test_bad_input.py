"""Each refusal is a ValueError that names its cause, and comes before anything compiles."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxbandits as jb
from jaxbandits import envs, policies, priors

TWO = envs.Bernoulli([0.2, 0.7])
UCB = policies.UCB1()
Sweep = jb.Sweep


def run(policy=UCB, env=TWO, **options):
    return jb.simulate(policy, env, **{"horizon": 10, "trials": 4} | options)


CASES = {
    r"means\[1\]=1.2 must lie between 0 and 1": lambda: envs.Bernoulli([0.5, 1.2]),
    "means=.* holds NaN": lambda: envs.Bernoulli([0.5, np.nan]),
    r"means\[0\]=inf must be finite": lambda: envs.Gaussian([np.inf, 0]),
    "has no arms": lambda: envs.Bernoulli([]),
    "one an arm, or a prior": lambda: envs.Bernoulli(0.5),
    "not numeric": lambda: envs.Bernoulli(["0.5", "a"]),
    "arms=10": lambda: envs.Bernoulli(priors.Beta(1, 1)),
    "arms=0 must be at least 1": lambda: envs.Bernoulli(priors.Beta(1, 1), arms=0),
    "arms=2.5 must be a whole": lambda: envs.Bernoulli(priors.Beta(1, 1), arms=2.5),
    "contradicts the 2": lambda: envs.Bernoulli([0.1, 0.2], arms=3),
    "Normal.* must lie between": lambda: envs.Bernoulli(priors.Normal(0, 1), arms=3),
    "std=inf must be finite": lambda: envs.Gaussian(priors.Normal(0, np.inf), arms=3),
    "noise_std=-1": lambda: envs.Gaussian([0, 1], noise_std=-1),
    "sum to 1": lambda: envs.Categorical([0, 1], [[0.5, 0.6]]),
    "different lengths": lambda: envs.Categorical([0, 1], [[0.5, 0.5], [1]]),
    "a=0.0 must be positive": lambda: priors.Beta(0, 1),
    "does not fit 2 arms": lambda: run(policies.Thompson(priors.Beta([1, 2, 3], 1))),
    "epsilon=1.5 must be between": lambda: policies.EpsilonGreedy(1.5),
    "epsilon=-0.1": lambda: run(policies.EpsilonGreedy(Sweep([0.1, -0.1]))),
    "use jb.Sweep": lambda: policies.UCB1(c=[0.1, 0.2]),
    "step_size=0.0": lambda: policies.Greedy(step_size=0),
    "sample averages only": lambda: policies.Greedy(1, 2, 0.1),
    "arm=2 must be 0 to 1": lambda: run(policies.Fixed(2)),
    "unbounded": lambda: run(policies.Thompson(priors.Beta(1, 1)), envs.Gaussian([0, 1])),
    "horizon=0": lambda: run(horizon=0),
    "horizon=10.5": lambda: run(horizon=10.5),
    r"below 2\^31": lambda: run(horizon=2**31),
    "trials=-1": lambda: run(trials=-1),
    "seed=-1": lambda: run(seed=-1),
    "record holds 11": lambda: run(record=[5, 11]),
    "must list steps": lambda: run(record=[]),
    "is empty": lambda: Sweep([]),
    "give a list": lambda: Sweep(0.5),
    "repeats a value": lambda: run(policies.UCB1(Sweep([1, 1.0]))),
    "results use that name": lambda: run(policies.UCB1(Sweep([1], name="trial"))),
    "Two sweeps are named": lambda: run(policies.Greedy(Sweep([1], "x"), Sweep([2], "x"))),
    "differ in length": lambda: run(policies.Greedy(Sweep([1], axis="x"), Sweep([1, 2], axis="x"))),
    r"call it: UCB1\(": lambda: run(policies.UCB1),
    "not a jb.Policy": lambda: run(TWO, UCB),
    "at least one policy": lambda: jb.compare({}, TWO, horizon=1, trials=1),
    "no sweeps": lambda: jb.bind(policies.UCB1(Sweep([1, 2])), TWO, 10),
    "clicks": lambda: envs.from_counts(pd.DataFrame({"n": [1]}), successes="clicks", totals="n"),
    "GB of memory.*run fewer": lambda: run(policies.UCB1(Sweep(range(10_000))), trials=10**9),
    "GB of memory.*sweep fewer": lambda: run(
        policies.EpsilonGreedy(*(Sweep(np.linspace(0, 1, 3000)) for _ in range(3))), trials=1
    ),
    "GB of memory.*leave curves out": lambda: run(
        horizon=10**6, trials=10**6, record=range(1, 10**6), curves=True
    ),
    "GB of memory.*fewer arms": lambda: run(env=envs.Bernoulli(priors.Beta(), arms=2 * 10**9)),
}


@pytest.mark.parametrize("message", CASES)
def test_refused(message, compilations):
    with pytest.raises(ValueError, match=message):
        CASES[message]()
    assert compilations() == 0


def test_a_bad_policy_stops_a_comparison_before_the_first_runs(compilations):
    both = {"good": policies.Greedy(), "bad": policies.Fixed(7)}
    with pytest.raises(ValueError, match="arm=7"):
        jb.compare(both, envs.Bernoulli([0.1] * 7), horizon=10, trials=4)
    assert compilations() == 0


def test_changing_an_array_afterwards_changes_no_environment():
    means = np.array([0.1, 0.2])
    env = envs.Bernoulli(means)
    means[0] = 5
    assert env.means.tolist() == [0.1, 0.2]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: policies.MOSS(anytime="False"), "anytime='False' must be True or False"),
        (lambda: policies.TsallisINF(reduced_variance=1), "True or False"),
        (lambda: envs.Gaussian([0, 1], noise_std=priors.Gamma(1, 1)), "noise_std"),
        (lambda: envs.Bernoulli([0.5], labels=5), "labels=5"),
    ],
)
def test_a_value_of_the_wrong_kind_is_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize(
    ("report", "cause"),
    [({"reward": 7.0}, "named 'reward'"), ({"wide": np.ones(9999)}, "9,999 numbers")],
)
def test_a_report_cannot_pass_for_a_result(report, cause):
    class Reporting(policies.Uniform):
        def report(self, state):
            return report

    with pytest.raises(ValueError, match=cause):
        jb.simulate(Reporting(), envs.Bernoulli([0.1, 0.2]), horizon=5, trials=1)


@pytest.mark.parametrize("reward", [np.nan, 0.5])
def test_one_impossible_reward_in_the_middle_of_a_run_is_an_error(reward):
    class Glitch(envs.Bernoulli):
        def reward(self, mean, arm, rng):
            return jnp.where(rng.step == 53, reward, super().reward(mean, arm, rng))

    with pytest.raises(ValueError, match="spec rules out"):
        jb.simulate(policies.UCB1(), Glitch([0.1, 0.2]), horizon=100, trials=1, record=[100])
