"""Discounted returns and per-trial estimates, against sums worked by hand."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs, policies, priors
from support import assert_mean


def test_discounted_totals_are_geometric_sums():
    discounts = np.array([0, 0.5, 0.99, 1 - 1e-8, 1])
    env = envs.Discounted(envs.Gaussian([2.0, 5.0], 0), jb.Sweep(discounts))
    result = jb.simulate(policies.Fixed(0), env, horizon=100_000, trials=2)
    weights = (discounts[:, None] ** np.arange(100_000)).sum(1)
    np.testing.assert_allclose(result.discounted_return[:, 0], 2 * weights, rtol=1e-6)
    np.testing.assert_allclose(result.discounted_regret[:, 1], 3 * weights, rtol=1e-6)


def test_reports_pass_through_other_wrappers_and_agree_with_the_trajectory():
    plain = envs.Gaussian(priors.Normal(), arms=3)
    env = envs.Estimates(envs.Delayed(envs.Discounted(plain, 0.9), 4))
    result = jb.simulate(policies.UCB1(), env, horizon=30, trials=5)
    path, own = result.trajectory(3), result.data.sel(trial=3)
    actions, rewards = path["action"].values, path["reward"].values.astype(float)
    counts = np.bincount(actions)
    averages = np.bincount(actions, rewards) / counts
    np.testing.assert_allclose(own["discounted_return"], rewards @ 0.9 ** np.arange(30), atol=1e-5)
    np.testing.assert_array_equal(own["sample_size"], counts)
    np.testing.assert_allclose(own["estimate"], averages, atol=1e-5)
    np.testing.assert_allclose(own["estimate_error"], averages - path["means"], atol=1e-5)
    assert own["wrong_winner"] == (averages.argmax() != path["means"].values.argmax())


def test_bias_and_wrong_winners_match_an_enumeration():
    # UCB1 with c=0 tries both arms, and then plays the better-looking one.
    means, bias, wrong = np.array([0.4, 0.6]), np.zeros(2), 0
    for *first, third, arm in itertools.product((0, 1), repeat=4):
        first = np.array(first, float)
        chance = np.where(first, means, 1 - means).prod()
        chance *= (first[arm] == first.max()) / (first == first.max()).sum()
        chance *= means[arm] if third else 1 - means[arm]
        first[arm] = (first[arm] + third) / 2
        bias += chance * (first - means)
        wrong += chance * (1 + np.sign(first[0] - first[1])) / 2
    env = envs.Estimates(envs.Bernoulli(means))
    result = jb.simulate(policies.UCB1(0), env, horizon=3, trials=100_000)
    assert (bias < -0.04).all()
    for arm in range(2):
        assert_mean(result.estimate_error.sel(arm=arm), bias[arm])
    assert_mean(result.wrong_winner, wrong)


def test_an_untried_arm_has_no_estimate_and_cannot_win():
    env = envs.Estimates(envs.Gaussian([-1e6, -1e6 + 0.5, -1e6 + 0.5], 0))
    result = jb.simulate(policies.Fixed(jb.Sweep([0, 1], name="played")), env, horizon=9, trials=2)
    np.testing.assert_array_equal(result.estimate[0, 0], [-1e6, np.nan, np.nan])
    np.testing.assert_array_equal(result.estimate_error[1, 0], [np.nan, 0, np.nan])
    np.testing.assert_array_equal(result.wrong_winner, [[1, 1], [0, 0]])


def test_only_what_can_be_known_is_reported():
    class Opaque(envs.Gaussian):
        knows_regret = False

        def gaps(self, state):
            return jnp.zeros(2)

    env = envs.Estimates(envs.Discounted(Opaque([0, 1]), 0.5))
    names = set(jb.simulate(policies.Uniform(), env, horizon=3, trials=2).data)
    assert names >= {"estimate", "discounted_return"}
    assert not names & {"final_regret", "discounted_regret", "estimate_error", "wrong_winner"}


def test_a_discount_above_one_is_refused():
    with pytest.raises(ValueError, match=r"discount=1\.1 must be between 0 and 1"):
        envs.Discounted(envs.Bernoulli([0.5]), 1.1)
