"""An ordinary mistake in a user's code gives the right result, or an error that names it."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import stats

import jaxbandits as jb
from jaxbandits import envs, policies, priors
from own_code import Swap
from support import assert_rate

pytestmark = pytest.mark.engine

THREE = envs.Bernoulli([0.2, 0.7, 0.5])
SMALL = {"horizon": 5, "trials": 3}
KEY = jax.random.key(0)


class Choosing(policies.Uniform):
    """Chooses by a function of the policy, its number of steps, and `rng`."""

    rule: object
    n: int = 2
    c: float = 1.0

    def init(self, rng):
        return jnp.int32(1)

    def select(self, state, context, rng):
        return jnp.asarray(self.rule(self, state, rng)).astype(jnp.int32)

    def update(self, state, feedback, rng):
        return state + 1


def simulate(policy, **size):
    return jb.simulate(policy, THREE, **SMALL | size)


def rollout(policy, horizon=5):
    return jb.rollout(policy, THREE, KEY, horizon=horizon)


each_way = pytest.mark.parametrize("run", [simulate, rollout])


def test_any_two_draws_are_independent():
    def draws(step):
        rng = jb.Rng.from_key(KEY).at(step)
        made = [rng.uniform(), rng.uniform(), rng.uniform(3)[0], rng.fork("a").uniform()]
        made += [
            rng.fork("a").uniform(),
            rng.gamma(3),
            rng.gamma(5),
            rng.normal(),
            rng.normal(2)[0],
        ]
        made += [rng.integer(9), jb.argmax(jnp.zeros(9), rng), jb.argmax(jnp.zeros(9), rng)]
        made += [jb.choose(jnp.ones(9), rng), jb.choose(jnp.ones(9), rng)]
        return jnp.stack([*made, *(jax.random.uniform(rng.key()) for _ in range(2))])

    correlations = stats.spearmanr(jax.jit(jax.vmap(draws))(jnp.arange(10_000))).statistic
    assert np.abs(correlations - np.eye(16)).max() < 4.5 / np.sqrt(10_000)


def test_the_same_numbers_can_be_asked_for():
    rng = jb.Rng.from_key(KEY)
    assert rng.at(3).uniform() == rng.at(3).uniform()
    rng.uniform()
    assert rng.again().uniform() == rng.again().uniform() == rng.uniform() != rng.uniform()


def test_epsilon_greedy_with_two_uniform_draws_explores_every_arm():
    policy = Choosing(lambda self, t, rng: jnp.where(rng.uniform() < 0.3, rng.uniform() * 3, 1))
    shares = simulate(policy, horizon=100, trials=300).pulls / 100
    for share, expected in zip(shares, [0.1, 0.8, 0.1], strict=True):
        assert_rate(share, expected, 30_000)


@jax.jit
def jitted_draw(rng):
    return rng.uniform()


def twice_with_one_key(self, t, rng):
    key = rng.key()
    return jax.random.uniform(key) < jax.random.normal(key)


REPEATS = {
    "scan": lambda _, t, rng: lax.scan(lambda c, _: (c + rng.uniform(), 0), 0.0, length=2)[0],
    "carried": lambda _, t, rng: lax.scan(lambda r, _: (r, r.uniform()), rng, length=2)[1].sum(),
    "while": lambda _, t, rng: lax.while_loop(lambda x: x < 1, lambda x: x + rng.uniform(), 0.0),
    "vmap": lambda _, t, rng: jax.vmap(lambda x: x + rng.normal())(jnp.zeros(3)).argmax(),
    "outer loop": lambda _, t, rng: lax.map(
        lambda i: lax.map(lambda j: rng.fold(j).uniform(), jnp.arange(2)).mean(), jnp.arange(2)
    ).sum(),
    "inner vmap": lambda _, t, rng: jax.vmap(
        lambda i: jax.vmap(lambda x: x + rng.fold(i).uniform())(jnp.zeros(3))
    )(jnp.arange(2)).mean(),
    "jit": lambda _, t, rng: jitted_draw(rng) + jitted_draw(rng),
    "one fold": lambda _, t, rng: rng.fold(t).uniform() + rng.fold(t).uniform(2)[0],
    "one key": twice_with_one_key,
}


@each_way
@pytest.mark.parametrize("name", REPEATS)
def test_a_draw_that_would_repeat_is_refused_with_its_line(name, run):
    with pytest.raises(jb.RefusalError, match=r"Choosing .* draws .*own_code_mistakes.py:\d+"):
        run(Choosing(REPEATS[name]))


def test_sound_draws_in_loops_and_branches_run():
    def rule(self, t, rng):
        turns = jnp.arange(2)
        total = lax.map(lambda i: rng.fold(i).uniform(), turns).sum()
        total += jax.vmap(lambda i: rng.fold(i + 2).uniform())(turns).sum()
        total += lax.cond(t > 2, jitted_draw, jitted_draw, rng)
        keys = jax.random.split(rng.key(), 3)
        total += jax.vmap(jax.random.uniform)(keys[:2]).sum() + jax.random.poisson(keys[2], 1)
        return total > 3

    jax.eval_shape(lambda: rollout(Choosing(rule)))


class Procedural(jb.Environment):
    """Keeps its problem as randomness, and pays each arm's mean."""

    def spec(self):
        return jb.Spec(2, reward_range=(0, 2))

    def init(self, rng):
        return rng, rng.key()

    def expected_rewards(self, state):
        return state[0].uniform(2) + jax.random.uniform(state[1], (2,))

    def step(self, state, action, rng):
        return state, self.expected_rewards(state)[action]


def test_randomness_kept_in_a_state_reads_the_same_each_time():
    run = jb.rollout(policies.Uniform(), Procedural(), KEY, horizon=20)
    assert np.ptp(run.rewards) > 0.01
    np.testing.assert_allclose(run.rewards + run.gaps, run.rewards.max(), rtol=1e-6)


class Remembering(jb.Policy):
    """Keeps its whole history, and plays arm 1 if ln(horizon^2) comes out right."""

    def init(self, rng):
        return 0, jnp.zeros(self.spec.horizon)

    def select(self, state, context, rng):
        horizon = self.spec.horizon
        logs = jnp.log(horizon**2), jnp.log(3 * horizon * (horizon + 0)) - jnp.log(3)
        return jnp.allclose(jnp.stack(logs), 2 * np.log(float(horizon))).astype(int)

    def update(self, state, feedback, rng):
        return state[0] + 1, state[1].at[state[0]].set(feedback.reward)

    def report(self, state):
        return {"remembered": state[1].sum()}


def test_the_horizon_is_a_shape_and_never_overflows():
    result = simulate(Remembering(), horizon=50_000, trials=1)
    assert result.pulls.values.tolist() == [0, 50_000, 0]
    assert result.remembered == result.final_reward


def test_a_new_horizon_compiles_nothing_unless_the_code_reads_it(compilations):
    policy = Choosing(lambda self, t, rng: jnp.log(self.n**2) > 0)
    simulate(policy)
    compilations()
    assert simulate(policy.evolve(n=46_340), horizon=7).pulls[1] == 7
    assert compilations() == 0
    with pytest.raises(ValueError, match="overflowed: make a factor a float"):
        simulate(policy.evolve(n=46_341))


def test_a_count_that_overflows_is_an_error_and_a_hash_is_not():
    squared = Choosing(lambda self, t, rng: lax.cond(t > 1, lambda: t * t / 2 > 0, lambda: False))
    for run in (simulate, rollout):
        with pytest.raises(ValueError, match="overflowed"):
            run(squared, horizon=50_000)
    assert np.isnan(jax.jit(lambda: rollout(squared, horizon=50_000).gaps)()).all()
    hashed = Choosing(lambda self, t, rng: ((t * 1103515245 + 12345) & 0xFF) / 100)
    assert np.isfinite(rollout(hashed).gaps).all()


def test_a_power_overflows_only_if_its_result_does():
    doubling = Choosing(lambda self, t, rng: 2**t > 3**self.n)
    assert rollout(doubling, horizon=28).actions.tolist() == [0] * 3 + [1] * 25
    with pytest.raises(jb.RefusalError, match="overflowed"):
        rollout(doubling, horizon=31)
    guarded = Choosing(lambda self, t, rng: jnp.where(t < 20, 2**t, 0) > 9)
    assert np.isfinite(rollout(guarded, horizon=40).gaps).all()


def test_an_integer_that_prepare_makes_too_large_is_refused():
    class Squaring(Choosing):
        def prepare(self):
            return self.evolve(n=self.spec.horizon**2)

    with pytest.raises(jb.RefusalError, match=r"Squaring\.n holds an integer beyond"):
        simulate(Squaring(None), horizon=10**5)


@pytest.mark.parametrize(
    "rule",
    [
        lambda self, t, rng: 1 if self.c > 0 else 0,
        lambda self, t, rng: jnp.zeros(self.n).sum(),
        lambda self, t, rng: sum(range(self.n)),
        lambda self, t, rng: np.sqrt(self.c),
        lambda self, t, rng: jnp.ones(3)[: self.n].sum(),
        lambda self, t, rng: jnp.arange(self.n).sum(),
    ],
)
def test_a_traced_value_where_python_needs_one_names_the_line_and_static(rule):
    with pytest.raises(jb.RefusalError, match=r"line \d+.*self\.[nc].*jb\.static"):
        simulate(Choosing(rule))


def test_another_error_passes_unchanged():
    with pytest.raises(TypeError, match="incompatible shapes"):
        simulate(Choosing(lambda self, t, rng: jnp.ones(2) + jnp.ones(3)))


@pytest.mark.parametrize(
    ("draw", "run"),
    [
        (lambda: np.random.rand() < 1e-9, simulate),  # noqa: NPY002
        (lambda: np.random.rand() < 1e-9, rollout),  # noqa: NPY002
        (lambda: random.random() < 1e-9, simulate),
        (lambda: np.random.default_rng().uniform(), simulate),
        (iter(range(99)).__next__, simulate),
    ],
)
def test_impure_code_is_refused(draw, run):
    with pytest.raises(jb.RefusalError, match="not pure"):
        run(Choosing(lambda self, t, rng: rng.uniform() < draw()))


def test_a_subclass_sets_a_default_with_no_annotation():
    class Cautious(policies.UCB1):
        c = 0.1

    class Narrow:
        hidden = [4]  # noqa: RUF012

    class Small(Narrow, policies.NeuralEpsilonGreedy):
        pass

    class Later(Cautious):
        pass

    assert (Cautious().c, Later().c, Cautious(2).c, policies.UCB1().c) == (0.1, 0.1, 2, None)
    assert jb.bind(Small(), envs.Linear(dim=2, arms=2), 5)[0].hidden == (4,)
    with pytest.raises(jb.RefusalError, match="property cannot replace"):
        type("Computed", (policies.UCB1,), {"c": property(lambda self: 0.1)})


class Deferring(jb.Policy):
    experts: dict

    def init(self, rng):
        return self.experts["first"].init(rng)

    def select(self, state, context, rng):
        return self.experts["first"].select(state, context, rng)

    def update(self, state, feedback, rng):
        return self.experts["first"].update(state, feedback, rng)


class Forwarding(jb.Environment):
    inner: jb.Environment

    def spec(self):
        return self.inner.spec()

    def init(self, rng):
        return self.inner.init(rng)

    def expected_rewards(self, state):
        return self.inner.expected_rewards(state)

    def gaps(self, state):
        return self.inner.gaps(state)

    def step(self, state, action, rng):
        return self.inner.step(state, action, rng)


def test_a_policy_or_an_environment_in_a_field_is_made_ready():
    nested = Deferring({"first": policies.UCB1()}), Forwarding(THREE)
    size = {"horizon": 50, "trials": 20}
    expected = jb.simulate(policies.UCB1(), THREE, **size).final_regret
    np.testing.assert_array_equal(jb.simulate(*nested, **size).final_regret, expected)


def test_a_member_that_prepare_binds_to_another_spec_is_left_alone():
    class Rescaling(Deferring):
        given: jb.Policy

        def prepare(self):
            bounded = self.spec.evolve(reward_range=np.array([-9.0, 9.0]))
            return self.evolve(experts={"first": self.given.bind(bounded)})

    policy, _ = jb.bind(Rescaling({}, policies.Thompson(priors.Beta())), envs.Gaussian([0, 1]), 5)
    assert policy.experts["first"].spec.reward_range.tolist() == [-9, 9]


def test_a_spec_implies_its_range():
    assert jb.Spec(2, "bernoulli").reward_range.tolist() == [0, 1]
    assert jb.Spec(2, reward_values=[5, -1, 2]).reward_range.tolist() == [-1, 5]
    with pytest.raises(jb.RefusalError, match="0 or 1"):
        jb.Spec(2, "bernoulli", (-1, 1))

    class Undeclared(Swap):
        def spec(self):
            return jb.Spec(2, "bernoulli")

    result = jb.simulate(policies.Fixed(0), envs.Estimates(Undeclared()), **SMALL)
    np.testing.assert_allclose(result.estimate[:, 0], result.final_reward / 5, rtol=1e-6)


class Slipping(jb.Environment):
    """Right on every step but the third."""

    reward: float = 0.5
    gap: float = 0.0

    def spec(self):
        return jb.Spec(2, reward_range=(0, 1))

    def init(self, rng):
        return 1

    def expected_rewards(self, state):
        return jnp.full(2, 0.5)

    def gaps(self, state):
        return jnp.full(2, jnp.where(state == 3, self.gap, 0))

    def step(self, state, action, rng):
        return state + 1, jnp.where(state == 3, self.reward, 0.5)


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (Slipping(reward=1.01), "its spec rules out"),
        (Slipping(reward=-0.01), "its spec rules out"),
        (Slipping(gap=-0.1), "negative gap"),
    ],
)
def test_one_impossible_step_is_an_error(env, cause):
    assert jb.simulate(policies.Uniform(), Slipping(1, 2), **SMALL).final_regret.mean() == 2
    with pytest.raises(ValueError, match=cause):
        jb.simulate(policies.Uniform(), env, **SMALL)
