"""Policies that forget, against plain NumPy that keeps the whole history."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs, policies, priors
from support import assert_mean, assert_same_mean, bernoulli, gaussian, random_argmax

BEFORE, AFTER = np.array([0.9, 0.5, 0.2]), np.array([0.1, 0.5, 0.8])
HORIZON, CHANGE = 100, 50
FORGETFUL = [
    policies.DiscountedUCB(0.9),
    policies.SlidingWindowUCB(7),
    policies.DiscountedThompson(0.9),
    policies.SlidingWindowThompson(7),
    policies.CusumUCB(1.5, 0.1, 3),
]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def switching(reward, shift=0.0):
    family = envs.Bernoulli if reward is bernoulli else envs.Gaussian
    return envs.Piecewise([family(BEFORE + shift), family(AFTER + shift)], [CHANGE])


def numpy_regrets(weight, scores, reward, trials=3000):
    """`weight(age)` is that of a reward, and `scores(counts, sums, rng)` takes the totals."""
    rng, rows, regret = np.random.default_rng(0), np.arange(trials), 0
    history = np.zeros((HORIZON, 2, trials, 3))
    for t in range(HORIZON):
        counts, sums = np.tensordot(weight(np.arange(t)[::-1]), history[:t], 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            action = random_argmax(scores(counts, sums, rng), rng)
        means = BEFORE if t < CHANGE else AFTER
        history[t, 0, rows, action], history[t, 1, rows, action] = 1, reward(means[action], rng)
        regret += means.max() - means[action]
    return regret


def fading(age):
    return 0.9**age


def recent(age):
    return (age < 12).astype(float)


def ucb(n, s, rng):
    return np.where(n == 0, np.inf, s / n + 0.5 * np.sqrt(np.log(n.sum(1, keepdims=True)) / n))


def beta(n, s, rng):
    return rng.beta(2 + s, 0.5 + np.maximum(n - s, 0))


def flat(n, s, rng):
    return np.where(n == 0, np.inf, s / n + rng.normal(size=n.shape) / np.sqrt(n))


def normal(n, s, rng):
    return rng.normal((4 + s) / (4 + n), (4 + n) ** -0.5)


@pytest.mark.parametrize(
    ("policy", "weight", "scores", "reward"),
    [
        (policies.DiscountedUCB(0.9, 0.5), fading, ucb, bernoulli),
        (policies.SlidingWindowUCB(12, 0.5), recent, ucb, gaussian),
        (policies.DiscountedThompson(0.9), fading, flat, gaussian),
        (policies.SlidingWindowThompson(12, priors.Beta(2, 0.5)), recent, beta, bernoulli),
        slow(policies.DiscountedUCB(0.9, 0.5), fading, ucb, gaussian),
        slow(policies.SlidingWindowUCB(12, 0.5), recent, ucb, bernoulli),
        slow(policies.DiscountedThompson(0.9, priors.Beta(2, 0.5)), fading, beta, bernoulli),
        slow(policies.DiscountedThompson(0.9, priors.Normal(1, 0.5)), fading, normal, gaussian),
        slow(policies.SlidingWindowThompson(12), recent, flat, gaussian),
    ],
    ids=lambda value: getattr(value, "__name__", repr(value)),
)
@pytest.mark.optimised
def test_regret_matches_plain_numpy(policy, weight, scores, reward):
    expected = numpy_regrets(weight, scores, reward)
    for shift in (0, -1e6) if scores is not normal and reward is gaussian else (0,):
        result = jb.simulate(policy, switching(reward, shift), horizon=HORIZON, trials=10_000)
        assert_same_mean(result.final_regret, expected)


def fed(policy, env, actions, rewards):
    """What a policy recalls after this feedback."""
    policy, _ = jb.bind(policy, env, len(actions))
    rng = jb.Rng.from_key(jax.random.key(0))
    feedback = jb.Feedback(jnp.asarray(actions, jnp.int32), jnp.asarray(rewards, float))
    state, _ = jax.lax.scan(
        lambda s, f: (policy.update(s, f, rng), None), policy.init(rng), feedback
    )
    return policy.memory.recall(state)


@pytest.mark.parametrize("window", [1, 128, 30_000, 99_874, 2**31 - 1])
@pytest.mark.slow
def test_a_window_holds_exactly_its_rewards_after_huge_ones_have_left(window):
    rng = np.random.default_rng(0)
    actions, rewards = rng.integers(3, size=100_000), rng.normal(size=100_000).astype(np.float32)
    rewards[1:50_000] += 1e6 * (window < 50_000)
    tally = fed(policies.SlidingWindowUCB(window), envs.Gaussian(AFTER), actions, rewards)
    actions, rewards = actions[-window:], rewards[-window:].astype(float) - rewards[0]
    np.testing.assert_array_equal(tally.counts, np.bincount(actions, minlength=3))
    np.testing.assert_allclose(tally.relative_total, np.bincount(actions, rewards, 3), 1e-5, 0.01)
    assert tally.t == len(actions)


def test_discounted_counts_stay_right_past_float32s_integers():
    steps, loss = 2**24 + 2**22, 1e-9
    policy, _ = jb.bind(policies.DiscountedUCB(1 - loss), envs.Bernoulli([0.5]), steps)
    start = policy.init(None)
    state = jax.lax.fori_loop(0, steps, lambda _, s: policy.memory.remember(s, 0, 1.0), start)
    expected = -np.expm1(steps * np.log1p(-loss)) / loss
    np.testing.assert_allclose([state.counts.value[0], state.sums.value[0]], expected, rtol=1e-6)


def test_windows_are_swept_without_compiling_and_a_long_one_is_ucb1(compilations):
    def regret(policy):
        return jb.simulate(policy, envs.Bernoulli(AFTER), horizon=100, trials=4000).final_regret

    plain, alone = regret(policies.UCB1()), regret(policies.SlidingWindowUCB(5, 2**0.5))
    compilations()
    swept = regret(policies.SlidingWindowUCB(jb.Sweep([5, 50, 100, 10**9]), 2**0.5))
    assert compilations() == 0
    np.testing.assert_array_equal(swept.sel(window=5), alone)
    assert (swept.sel(window=[100, 10**9]) == plain).mean() > 0.95


def test_cusum_restarts_only_the_changed_arm_at_the_step_worked_by_hand():
    policy, env = policies.CusumUCB(threshold=2, drift=0.25, warmup=2), envs.Gaussian([0, 0])
    for sign in (1, -1):
        # The reference is 5, and the statistic goes 0.75, 0, 0.75, 1.5, 2.25.
        rewards = 5 + sign * np.array([9, -1, 1, 1, -1, 1, 1, 1, 7])
        actions = [1] + [0] * 8
        counts = [fed(policy, env, actions[:n], rewards[:n]).counts.tolist() for n in (7, 8)]
        assert counts == [[6, 1], [0, 1]]
    after = fed(policy, env, actions, rewards)
    assert (after.t, after.relative_total[0] + after.origin) == (2, rewards[-1])


def numpy_cusum_regrets(threshold, drift, warmup, c, epsilon, trials=3000):
    rng, rows, regret = np.random.default_rng(0), np.arange(trials), 0
    n, s, first, up, down = state = np.zeros((5, trials, 3))
    for t in range(HORIZON):
        with np.errstate(divide="ignore", invalid="ignore"):
            index = np.where(n == 0, np.inf, s / n + c * np.sqrt(np.log(n.sum(1))[:, None] / n))
        action = random_argmax(np.where(rng.uniform(size=(trials, 1)) < epsilon, 0, index), rng)
        means, at = BEFORE if t < CHANGE else AFTER, (rows, action)
        reward, warm = bernoulli(means[action], rng), n[at] >= warmup
        n[at] += 1
        s[at] += reward
        first[at] += ~warm * reward / warmup
        up[at] = warm * np.maximum(up[at] + reward - first[at] - drift, 0)
        down[at] = warm * np.maximum(down[at] + first[at] - reward - drift, 0)
        state[:, np.maximum(up, down) >= threshold] = 0
        regret += means.max() - means[action]
    return regret


@pytest.mark.optimised
def test_cusum_regret_matches_plain_numpy():
    settings = 1.93, 0.1, 5, 0.4, 0.1
    policy = policies.CusumUCB(*settings)
    result = jb.simulate(policy, switching(bernoulli), horizon=HORIZON, trials=10_000)
    assert_same_mean(result.final_regret, numpy_cusum_regrets(*settings))


def numpy_replaced_regrets(delay, trials=3000):
    """Thompson sampling in which every item ever made has its own posterior."""
    rng, rows, regret = np.random.default_rng(0), np.arange(trials), 0
    means, live = rng.uniform(size=(trials, HORIZON + 3)), np.tile(np.arange(3), (trials, 1))
    seen, coming = np.ones((2, *means.shape)), [[] for _ in range(HORIZON + delay)]
    for t in range(HORIZON):
        item = live[rows, rng.beta(*seen[::-1, rows[:, None], live]).argmax(1)]
        regret += means[rows[:, None], live].max(1) - means[rows, item]
        won, wait = bernoulli(means[rows, item], rng), rng.integers(delay + 1, size=trials)
        for steps in range(delay + 1):
            coming[t + steps].append(np.stack([won, rows, item]).astype(int)[:, wait == steps])
        for arrival in coming[t]:
            seen[tuple(arrival)] += 1
        gone = rows[rng.uniform(size=trials) < 0.1]
        live[gone, rng.integers(3, size=len(gone))] = 3 + t
    return regret


@pytest.mark.parametrize("delay", [slow(0), 20])
@pytest.mark.slow
def test_a_new_arm_inherits_nothing_however_late_the_old_ones_rewards_come(delay):
    arms = envs.Replaced(envs.Bernoulli(priors.Beta(), arms=3), 0.1, announced=True)
    policy, env = policies.ForgetReplaced(policies.Thompson()), envs.Delayed(arms, delay, "uniform")
    result = jb.simulate(policy, env, horizon=HORIZON, trials=10_000)
    assert_same_mean(result.final_regret, numpy_replaced_regrets(delay))


@pytest.mark.slow
@pytest.mark.optimised
def test_beta_thompson_flips_a_coin_before_it_remembers():
    pieces = [envs.Categorical([10, *(10 + 10 * m), 20], np.eye(5)[1:4]) for m in (BEFORE, AFTER)]
    policy, env = (
        policies.SlidingWindowThompson(12, priors.Beta(2, 0.5)),
        envs.Piecewise(pieces, [50]),
    )
    result = jb.simulate(policy, env, horizon=HORIZON, trials=10_000)
    assert_same_mean(result.final_regret / 10, numpy_regrets(recent, beta, bernoulli))


@pytest.mark.slow
@pytest.mark.parametrize("policy", FORGETFUL, ids=repr)
def test_contract(policy):
    jb.check_policy(policy)
    with jax.enable_x64():
        jb.check_policy(policy, envs.Batched(envs.Gaussian(AFTER), 3))


@pytest.mark.slow
@pytest.mark.parametrize("policy", FORGETFUL, ids=repr)
def test_arm_order_does_not_matter_and_equal_arms_share_pulls_without_feedback(policy):
    means = [0.1, 0.1, 0.1, 0.1, 0.9]
    env = envs.Bernoulli(jb.Sweep([means, means[::-1]]))
    assert_same_mean(*jb.simulate(policy, env, horizon=60, trials=4000).final_regret)
    silent = envs.Delayed(envs.Bernoulli([0, 1]), 60)
    assert_mean(jb.simulate(policy, silent, horizon=60, trials=4000).final_regret, 30)


@pytest.mark.slow
@pytest.mark.parametrize("policy", FORGETFUL, ids=repr)
def test_the_defaults_beat_thompson_when_the_best_arm_keeps_changing(policy):
    pieces = [envs.Bernoulli([0.5, 0.3, 0.4]), envs.Bernoulli([0.5, 0.3, 0.9])] * 3
    env = envs.Piecewise(pieces, np.arange(1, 6) * 5000)
    both = {"default": type(policy)(), "plain": policies.Thompson()}
    regret = jb.compare(both, env, horizon=30_000, trials=128).summary()["regret"]
    assert regret["default"] < regret["plain"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: policies.DiscountedUCB(0), "discount=0.0 must be above 0"),
        (lambda: policies.DiscountedThompson(jb.Sweep([0.5, 1.5])), "discount=1.5"),
        (lambda: policies.SlidingWindowUCB(0), "window=0 must be at least 1"),
        (lambda: policies.SlidingWindowUCB(5, -1), "c=-1.0"),
        (lambda: policies.SlidingWindowThompson(2.5), "window=2.5 must be a whole number"),
        (lambda: policies.SlidingWindowThompson(5, priors.Beta()), "needs bounded rewards"),
        (lambda: policies.DiscountedThompson(0.9, priors.Uniform()), "use priors.Beta or"),
        (lambda: policies.CusumUCB(threshold=0), "threshold=0.0"),
        (lambda: policies.CusumUCB(warmup=0), "warmup=0"),
        (lambda: policies.CusumUCB(epsilon=2), "epsilon=2.0"),
        (lambda: policies.ForgetReplaced(policies.UCB1()), "announced=True"),
        (lambda: policies.ForgetReplaced(policies.SlidingWindowUCB(3)), "cannot be reset"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ValueError, match=message):
        jb.simulate(build(), envs.Gaussian(AFTER), horizon=5, trials=2)
