"""The baselines, greedy policies, UCB1 and Thompson sampling, against independent answers."""

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs, policies, priors
from support import (
    assert_mean,
    assert_rate,
    assert_same_mean,
    bernoulli,
    gaussian,
    numpy_regrets,
)

MEANS = [0.2, 0.7, 0.5]


def epsilon_greedy(epsilon, value=0.0, count=0.0):
    def scores(n, s, t, rng):
        estimates = np.where(n == 0, value, (s + count * value) / (n + count))
        return np.where(rng.uniform(size=(len(n), 1)) < epsilon, 0, estimates)

    return scores


def ucb(c):
    return lambda n, s, t, rng: np.where(n == 0, np.inf, s / n + c * np.sqrt(np.log(t) / n))


def beta_thompson(a, b):
    return lambda n, s, t, rng: rng.beta(a + s, b + n - s)


def normal_thompson(mean, std, noise):
    def scores(n, s, t, rng):
        precision = 1 / std**2 + n / noise**2
        return rng.normal((mean / std**2 + s / noise**2) / precision, precision**-0.5)

    return scores


def flat_thompson(n, s, t, rng):
    return np.where(n == 0, np.inf, s / n + rng.normal(size=n.shape) / np.sqrt(n))


CASES = [
    (policies.Uniform(), bernoulli, epsilon_greedy(1)),
    (policies.Greedy(), bernoulli, epsilon_greedy(0)),
    (policies.Greedy(2), bernoulli, epsilon_greedy(0, 2, 1)),
    (policies.Greedy(2, initial_count=0), bernoulli, epsilon_greedy(0, 2, 0)),
    (policies.EpsilonGreedy(0.1), bernoulli, epsilon_greedy(0.1)),
    (policies.EpsilonGreedy(0.2, 1, 5), gaussian, epsilon_greedy(0.2, 1, 5)),
    (policies.UCB1(), bernoulli, ucb(np.sqrt(2))),
    (policies.UCB1(0.3), bernoulli, ucb(0.3)),
    (policies.UCB1(), gaussian, ucb(2 * np.sqrt(2))),
    (policies.Thompson(), bernoulli, beta_thompson(1, 1)),
    (policies.Thompson(priors.Beta(0.1, 0.4)), bernoulli, beta_thompson(0.1, 0.4)),
    (policies.Thompson(priors.Beta(8, 2)), bernoulli, beta_thompson(8, 2)),
    (policies.Thompson(), gaussian, flat_thompson),
    (policies.Thompson(priors.Normal(1, 0.5)), gaussian, normal_thompson(1, 0.5, 1)),
    (policies.Thompson(priors.Normal(0, 2), 0.3), gaussian, normal_thompson(0, 2, 0.3)),
]


@pytest.mark.parametrize(("policy", "reward", "scores"), CASES, ids=[repr(c[0]) for c in CASES])
@pytest.mark.optimised
def test_regret_matches_plain_numpy(policy, reward, scores):
    env = (envs.Bernoulli if reward is bernoulli else envs.Gaussian)(MEANS)
    result = jb.simulate(policy, env, horizon=100, trials=40_000)
    expected = numpy_regrets(scores, MEANS, reward, horizon=100, trials=8000)
    assert_same_mean(result.final_regret, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy",
    [
        policies.Uniform(),
        policies.Greedy(),
        policies.EpsilonGreedy(step_size=0.1),
        policies.UCB1(),
        policies.Thompson(),
        policies.Thompson(priors.Normal()),
    ],
    ids=repr,
)
def test_contract(policy):
    jb.check_policy(policy)


def test_fixed_keeps_the_contract_apart_from_symmetry():
    jb.check_policy(policies.Fixed(1), symmetric=False)


@pytest.mark.parametrize(
    ("policy", "optimal_rate", "regret", "error"),
    [
        (policies.EpsilonGreedy(0), 0.353, 517.6, 4.1),
        (policies.EpsilonGreedy(0.01), 0.608, 344.1, 3.0),
        (policies.EpsilonGreedy(0.1), 0.801, 234.3, 0.9),
        (policies.Greedy(5, step_size=0.1), 0.858, 241.3, 0.3),
        (policies.UCB1(2), 0.853, 148.6, 0.2),
    ],
    ids=repr,
)
@pytest.mark.optimised
def test_sutton_and_barto_testbed(policy, optimal_rate, regret, error):
    env = envs.Gaussian(priors.Normal(0, 1), arms=10)
    result = jb.simulate(policy, env, horizon=1000, trials=20_000)
    assert_mean(result.final_regret, regret, error)
    assert_rate(result.optimal_rate.sel(step=1000), optimal_rate, 20_000, 0.003)


@pytest.mark.optimised
def test_ten_uniform_bernoulli_arms():
    env = envs.Bernoulli(priors.Beta(1, 1), arms=10)
    both = {"ts": policies.Thompson(), "ucb": policies.UCB1()}
    results = jb.compare(both, env, horizon=1000, trials=10_000)
    assert_mean(results["ts"].final_regret, 28.08, 0.16)
    assert_mean(results["ucb"].final_regret, 130.1, 0.2)


@pytest.mark.parametrize(("arms", "published"), [(5, 74.7), (10, 76.7)])
@pytest.mark.optimised
def test_thompson_reward_of_duan_et_al(arms, published):
    env = envs.Bernoulli(priors.Beta(1, 1), arms=arms)
    rewards = jb.simulate(policies.Thompson(), env, horizon=100, trials=20_000).final_reward
    assert_mean(rewards, published, float(rewards.std()) / np.sqrt(1000))


def test_default_gaussian_thompson_does_not_lock_on_far_from_zero():
    env = envs.Gaussian([5.0, 6.0, 5.0])
    assert jb.simulate(policies.Thompson(), env, horizon=2000, trials=500).final_regret.max() < 500


@pytest.mark.optimised
def test_beta_thompson_rescales_and_flips_a_coin_for_fractional_rewards():
    # Constant rewards of 12, 17 and 15 in [10, 20] are, to the posterior, Bernoulli arms.
    env = envs.Categorical([10, 12, 17, 15, 20], np.eye(5)[1:4])
    result = jb.simulate(policies.Thompson(), env, horizon=100, trials=40_000)
    expected = numpy_regrets(beta_thompson(1, 1), MEANS, bernoulli, horizon=100, trials=8000)
    assert_same_mean(result.final_regret / 10, expected)


def test_a_per_arm_prior_is_matched_to_its_arm():
    policy = policies.Thompson(priors.Beta([1e4, 1, 1], [1, 1e4, 1e4]))
    pulls = jb.simulate(policy, envs.Bernoulli(MEANS), horizon=50, trials=100).pulls
    assert pulls.values.tolist() == [50, 0, 0]


def test_epsilon_zero_never_explores_and_certain_arms_never_surprise():
    policy, env = policies.EpsilonGreedy(0, initial_value=1), envs.Bernoulli([0, 1, 0])
    result = jb.simulate(policy, env, horizon=5000, trials=2000)
    assert result.final_regret.max() == 2
    np.testing.assert_array_equal(result.final_reward + result.final_regret, 5000)
