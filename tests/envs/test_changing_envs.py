"""Environments whose arms change, and regret against the best arm of each step."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs, policies, priors
from support import assert_mean, assert_rate

SWAP = [envs.Bernoulli([0.9, 0.1]), envs.Bernoulli([0.1, 0.9])]
DRAWN = envs.Bernoulli(priors.Beta(4, 4), arms=3)


def seasons(t):
    return 0.5 + 0.4 * jnp.sin(t / 5 + jnp.arange(3))


def test_regret_after_a_swap_is_against_the_new_best_arm():
    env = envs.Piecewise(SWAP, change_points=[jb.Sweep([50, 1, 99, 500], name="at")])
    result = jb.simulate(policies.Fixed(0), env, horizon=100, trials=2000)
    np.testing.assert_allclose(result.final_regret[:, 0], [40, 79.2, 0.8, 0], rtol=1e-6)
    assert (result.mean_regret.diff("step") >= 0).all()
    assert result.optimal_rate.sel(at=50, step=[50, 51]).values.tolist() == [1, 0]
    assert_mean(result.final_reward.sel(at=1), 0.9 + 9.9)


def test_pieces_of_different_kinds_start_afresh_on_time():
    drawn = envs.Gaussian(priors.Normal(), 0, arms=2)
    ramp = envs.TimeVarying([[5, 0], [6, 0]], noise_std=0)
    nested = envs.Piecewise([envs.Bernoulli([1, 0]), envs.Bernoulli([0, 1])], [1])
    env = envs.Piecewise([drawn, ramp, drawn, nested, ramp], [2, 4, 6, 8])
    path = jb.simulate(policies.Fixed(0), env, horizon=10, trials=3).trajectory(2)
    rewards, means = path["reward"].values, path["means"].values
    np.testing.assert_array_equal(rewards, means[:, 0])
    assert rewards[[2, 3, 6, 7, 8, 9]].tolist() == [5, 6, 1, 0, 5, 6]
    assert rewards[0] == rewards[1] != rewards[4] == rewards[5]
    np.testing.assert_allclose(path["regret"], np.cumsum(means.max(1) - rewards), atol=1e-6)


def test_a_thousand_pieces_of_one_kind_are_one_program():
    means = np.random.default_rng(0).uniform(size=(1000, 2))
    env = envs.Piecewise([envs.Bernoulli(row) for row in means], np.arange(3, 3000, 3))
    regret = jb.simulate(policies.Fixed(1), env, horizon=3000, trials=2).final_regret
    np.testing.assert_allclose(regret, 3 * (means.max(1) - means[:, 1]).sum(), rtol=1e-6)


def test_pieces_declare_what_holds_for_all_of_them():
    wide = envs.Categorical([-1, 0.5], [[1, 0], [0, 1]])
    spec = envs.Piecewise([SWAP[0], wide], [5]).spec()
    assert (spec.family, spec.reward_range.tolist()) == (None, [-1, 1])
    spec = envs.Piecewise([envs.Gaussian([0, 1], [1, 3]), envs.Gaussian([0, 1], 2)], [5]).spec()
    assert (spec.family, spec.reward_range, spec.noise_std.tolist()) == ("gaussian", None, [2, 3])


def test_a_random_walk_has_the_regret_of_brownian_motion():
    # After t steps the gap of one of two equal arms is the positive part of Normal(0, 2 t std^2).
    env = envs.RandomWalk(envs.Gaussian([1e6, 1e6]), 0.01)
    result = jb.simulate(policies.Fixed(0), env, horizon=200, trials=10_000)
    assert_mean(result.final_regret, 0.01 * np.sqrt(np.arange(200) / np.pi).sum())
    assert result.optimal_rate.sel(step=1) == 1


def test_replacements_come_at_their_rate_from_each_arms_prior():
    start = envs.Gaussian(priors.Normal([0, 100, 200], 1), arms=3)
    env, horizon = envs.Replaced(start, 0.3, announced=True), 6000
    path = jb.simulate(policies.Uniform(), env, horizon=horizon, trials=1).trajectory(0)
    means = path["means"].values
    changed = np.diff(means, axis=0) != 0
    assert changed.sum(1).max() == 1
    np.testing.assert_array_equal(np.diff(path["context_generation"], axis=0), changed)
    for arm in range(3):
        assert_rate(changed[:, arm].mean(), 0.1, horizon)
        new = means[1:, arm][changed[:, arm]] - 100 * arm
        assert_mean(new, 0)
        assert_mean(new**2, 1)


@pytest.mark.parametrize("means", [seasons, np.array([seasons(t) for t in range(60)])], ids=type)
def test_means_follow_a_function_or_a_table(means):
    result = jb.simulate(policies.Fixed(1), envs.TimeVarying(means), horizon=60, trials=4000)
    table = 0.5 + 0.4 * np.sin(np.arange(60)[:, None] / 5 + np.arange(3)[None])
    np.testing.assert_allclose(result.mean_regret, np.cumsum(table.max(1) - table[:, 1]), atol=1e-4)
    assert_mean(result.final_reward, table[:, 1].sum())


def test_a_table_repeats_only_when_asked():
    def run(**options):
        env = envs.TimeVarying([[1, 0], [2, 0], [3, 0]], 0, **options)
        return jb.simulate(policies.Fixed(0), env, horizon=5, trials=1).mean_reward.values.tolist()

    assert run(repeat=True) == [1, 2, 3, 1, 2]
    with pytest.raises(ValueError, match="has 3 rows, and horizon=5"):
        run()


def test_one_impossible_mean_among_many_steps_is_an_error():
    env = envs.TimeVarying(lambda t: [0.5, jnp.where(t == 1, -0.1, 0.2)])
    with pytest.raises(ValueError, match="NaN"):
        jb.simulate(policies.Fixed(0), env, horizon=100_000, trials=1)


def test_a_change_point_and_means_can_be_traced():
    def regret(point, mean):
        env = envs.Piecewise([SWAP[0], envs.Bernoulli([0.1, mean])], [point])
        return jb.rollout(policies.Fixed(0), env, jax.random.key(0), horizon=10).gaps.sum()

    regrets = jax.jit(jax.vmap(regret))(jnp.array([2, 6]), jnp.array([0.6, 0.2]))
    np.testing.assert_allclose(regrets, [4, 0.4], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(
    "env",
    [
        envs.RandomWalk(envs.Gaussian(priors.Normal(), arms=3), [0, 0.1, 1]),
        envs.Replaced(DRAWN, 0.1),
        envs.TimeVarying(seasons),
        envs.Delayed(envs.Piecewise([DRAWN, envs.Replaced(DRAWN, 0.1), DRAWN], [5, 20]), 2),
    ],
    ids=lambda env: type(env).__name__,
)
def test_contract(env, x64):
    with jax.enable_x64(x64):
        jb.check_environment(env)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: envs.Piecewise([], []), "must be a list of environments"),
        (lambda: envs.Piecewise([[0.1, 0.9], [0.9, 0.1]], [5]), "must be a list of environments"),
        (lambda: envs.Piecewise(SWAP, [5, 6]), "must list 1 steps"),
        (lambda: envs.Piecewise(SWAP, [0]), r"change_points\[0\]=0.0 must be a whole"),
        (lambda: envs.Piecewise(SWAP, [2.5]), "must be a whole"),
        (lambda: envs.Piecewise([*SWAP, *SWAP], [5, 5, 9]), "must increase"),
        (lambda: envs.Piecewise([SWAP[0], DRAWN], [5]), r"arms=\[2, 3\]"),
        (lambda: envs.Piecewise([SWAP[0], envs.Delayed(SWAP[1], 1)], [5]), "around the Piecewise"),
        (lambda: envs.RandomWalk(DRAWN), "is not Gaussian"),
        (lambda: envs.RandomWalk(envs.Gaussian([0, 0]), -1), "step_std=-1.0"),
        (lambda: envs.RandomWalk(envs.Gaussian([0, 0]), [1, 1, 1]), "does not fit 2 arms"),
        (lambda: envs.Replaced(SWAP[0], 0.1), "has no prior"),
        (lambda: envs.Replaced(DRAWN, 2), "probability=2.0"),
        (lambda: envs.TimeVarying([0.1, 0.2]), "a table with a row a step"),
        (lambda: envs.TimeVarying([[0.1, 2]]), r"means\[0, 1\]=2.0 must lie between 0 and 1"),
        (lambda: envs.TimeVarying(lambda t: [0.5, t / 2]), r"means\(3\)\[1\]=1.5 must lie"),
        (lambda: envs.TimeVarying(lambda t: 0.5), "return one mean an arm"),
        (lambda: envs.TimeVarying(lambda t: [np.sin(t)]), "Write it with jax.numpy"),
        (lambda: envs.TimeVarying(lambda t: [0.1] if t < 3 else [0.2]), "Write it with jax.numpy"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ValueError, match=message):
        jb.simulate(policies.Uniform(), build(), horizon=5, trials=2)


def test_a_new_exponential_arm_is_drawn_like_the_first():
    env = envs.Replaced(envs.Exponential(priors.Gamma(100, 10), arms=3), 0.5)
    result = jb.simulate(policies.Uniform(), env, horizon=100, trials=1024)
    assert_mean(result.final_reward / 100, 10 / 99)  # the mean of an inverse gamma


def test_pieces_that_order_their_arms_differently_are_refused():
    pieces = [envs.Bernoulli([0.9, 0.1], labels=list(names)) for names in ("ab", "ba")]
    with pytest.raises(ValueError, match="same order"):
        envs.Piecewise(pieces, [50])
