"""The nine rules that every result obeys."""

import dataclasses
import subprocess
import sys
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs, policies, priors
from jaxbandits.core.tally import Tally
from jaxbandits.engine import backend, block
from own_code import Swap
from support import assert_mean, assert_same_mean

THREE = envs.Bernoulli([0.2, 0.7, 0.5])
DRAWN = envs.Gaussian(priors.Normal(0, 1), arms=10)
LEARNERS = [policies.Thompson(), policies.UCB1(), policies.EpsilonGreedy()]


@pytest.mark.engine
def test_1_regret_is_the_summed_gap_whatever_the_rewards():
    result = jb.simulate(policies.Fixed(0), THREE, horizon=1000, trials=5)
    np.testing.assert_allclose(result.final_regret, 500, rtol=1e-7)
    np.testing.assert_allclose(result.mean_regret, 0.5 * result.data["step"], rtol=1e-6)
    assert result.final_reward.std() > 0


@pytest.mark.engine
def test_1_regret_is_against_the_best_arm_of_each_step():
    result = jb.simulate(policies.Fixed(0), Swap(50), horizon=100, trials=3)
    steps = result.data["step"].values
    np.testing.assert_allclose(result.mean_regret, 0.8 * np.maximum(steps - 50, 0), rtol=1e-6)
    np.testing.assert_array_equal(result.optimal_rate, steps <= 50)


@pytest.mark.parametrize("policy", [*LEARNERS, policies.Greedy()], ids=repr)
def test_2_arm_order_never_matters(policy):
    orders = jb.Sweep([[0.1, 0.1, 0.9], [0.9, 0.1, 0.1]])
    result = jb.simulate(policy, envs.Bernoulli(orders), horizon=60, trials=20_000)
    assert_same_mean(*result.final_regret)


@pytest.mark.parametrize("policy", LEARNERS, ids=repr)
@pytest.mark.engine
def test_3_a_trial_depends_on_its_seed_and_number_only(policy, monkeypatch):
    def regrets(trials, env=DRAWN, **options):
        return jb.simulate(policy, env, horizon=700, trials=trials, seed=5, **options).final_regret

    many = regrets(5001)
    np.testing.assert_array_equal(regrets(1), many[:1])
    np.testing.assert_array_equal(regrets(300, record=[3, 699]), many[:300])
    swept = envs.Gaussian(priors.Normal(0, jb.Sweep([3, 1])), arms=10)
    np.testing.assert_array_equal(regrets(70, swept).sel(std=1), many[:70])
    monkeypatch.setattr(block, "_SECONDS_A_CALL", 1e-4)
    monkeypatch.setattr(backend.Backend, "threads", lambda self: 5)
    np.testing.assert_array_equal(regrets(300), many[:300])
    assert len(np.unique(many)) > 4990


def test_3_curves_do_not_depend_on_the_thread_count(monkeypatch):
    first = jb.simulate(policies.UCB1(), DRAWN, horizon=200, trials=9000)
    monkeypatch.setattr(backend.Backend, "threads", lambda self: 7)
    assert jb.simulate(policies.UCB1(), DRAWN, horizon=200, trials=9000).data.identical(first.data)


def test_3_every_bit_of_the_seed_counts():
    def rewards(seed):
        return tuple(
            jb.simulate(policies.UCB1(), DRAWN, horizon=3, trials=2, seed=seed).final_reward.values
        )

    assert len({reward for seed in (0, 1, 2**32, 2**62) for reward in rewards(seed)}) == 8


def test_4_policies_meet_the_same_problems_and_noise():
    results = jb.compare({"ts": LEARNERS[0], "ucb": LEARNERS[1]}, DRAWN, horizon=50, trials=9)
    ts, ucb = (result.trajectory(7) for result in results.values())
    np.testing.assert_array_equal(ts["means"], ucb["means"])
    assert not np.array_equal(ts["means"], results["ts"].trajectory(8)["means"])
    assert not np.array_equal(ts["action"], ucb["action"])
    noise = [t["reward"].values - t["means"].values[t["action"]] for t in (ts, ucb)]
    np.testing.assert_allclose(*noise, atol=1e-6)


def test_5_a_bound_policy_holds_nothing_of_the_means():
    first, second = (jb.bind(LEARNERS[0], envs.Gaussian(m), 10)[0] for m in ([1, 2], [70, -3]))
    assert jax.tree.all(jax.tree.map(np.array_equal, first, second))


@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
@pytest.mark.optimised
def test_6_tallies_stay_right_past_2_to_the_24(family):
    spec, steps = jb.Spec(2, family, reward_range=(0, 1)), 2**24 + 2**22

    def add(step, tally):
        return tally.add(1, (step % 10_000 != 0) * (1.0 if family == "bernoulli" else 1e-4), spec)

    spec = jax.tree.map(jnp.asarray, spec)
    tally = jax.lax.fori_loop(0, steps, add, Tally.empty(spec))
    assert tally.counts.tolist() == [0, steps]
    expected = 0.9999 * (1.0 if family == "bernoulli" else 1e-4)
    np.testing.assert_allclose(tally.relative_mean[1], expected, rtol=3e-7)


@pytest.mark.slow
@pytest.mark.optimised
def test_6_the_engines_sums_stay_right_past_2_to_the_24():
    horizon = 2**24 + 2**21
    result = jb.simulate(policies.Fixed(0), envs.Gaussian([0.3, 0.4], 0), horizon=horizon, trials=1)
    assert result.pulls.values.tolist() == [horizon, 0]
    np.testing.assert_allclose(result.final_reward, 0.3 * horizon, rtol=2e-7)
    drifting = jb.simulate(policies.Fixed(0), Swap(50), horizon=horizon, trials=1)
    np.testing.assert_allclose(drifting.final_regret, 0.8 * (horizon - 50), rtol=2e-7)


@pytest.mark.optimised
def test_6_rare_rewards_come_at_their_rate():
    env = envs.Bernoulli([1e-5, 1.1e-5, 1e-5])
    result = jb.simulate(policies.Fixed(0), env, horizon=10_000, trials=10_000)
    assert_mean(result.final_reward, 0.1)
    np.testing.assert_allclose(result.final_regret, 0.01, rtol=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda level: policies.UCB1(1),
        lambda level: policies.Thompson(),
        lambda level: policies.EpsilonGreedy(initial_value=level + 1),
        lambda level: policies.EpsilonGreedy(initial_value=level + 1, step_size=0.01),
    ],
)
@pytest.mark.optimised
def test_6_rewards_far_from_zero_change_nothing(make):
    def regrets(level):
        env = envs.Gaussian(level + np.array([0.0, 0.02, 0.3]))
        return jb.simulate(make(level), env, horizon=1000, trials=4000).final_regret

    near = regrets(0)
    assert_same_mean(regrets(1e6), near)
    assert_same_mean(regrets(-50), near)


def test_7_memory_follows_trials_and_recorded_steps():
    def peak(horizon):
        tracemalloc.start()
        result = jb.simulate(policies.Fixed(0), THREE, horizon=horizon, trials=3)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert result.data.sizes["step"] <= 300
        assert "regret" not in result.data
        return size

    peak(10)
    assert peak(1_000_000) < peak(1000) + 500_000  # a byte a step would show


class Broken(policies.IndexPolicy):
    after: float = 5.0

    def index(self, stats):
        return stats.mean + jnp.sqrt(self.after - stats.t)


class Careless(policies.Uniform):
    def select(self, state, context, rng):
        return jb.argmax(jnp.log(rng.normal(3)), rng)


class Poisoned(policies.Uniform):
    def init(self, rng):
        return jnp.zeros(())

    def update(self, state, feedback, rng):
        return state + 0 / feedback.reward


class Outside(policies.Uniform):
    shift: int = 1

    def select(self, state, context, rng):
        return rng.integer(3) + self.shift


class Paying(Swap):
    pay: float = 0.0

    def step(self, state, action, rng):
        return state, self.pay


@pytest.mark.parametrize(
    ("policy", "env", "cause"),
    [
        (Broken(jb.Sweep([100, 5])), THREE, r"scores held a NaN.*Broken\(after=5"),
        (Careless(), THREE, "scores held a NaN"),
        (Poisoned(), THREE, "state holds a NaN"),
        (Outside(1), THREE, "out of range"),
        (Outside(-1), THREE, "out of range"),
        (policies.Uniform(), Paying(pay=np.inf), "NaN or infinite"),
        (policies.Uniform(), Paying(pay=0.5), "its spec rules out"),
    ],
)
@pytest.mark.engine
def test_8_a_nan_or_an_impossible_step_is_an_error(policy, env, cause):
    with pytest.raises(ValueError, match=cause):
        jb.simulate(policy, env, horizon=20, trials=10)


def test_8_a_merely_poor_choice_runs():
    result = jb.simulate(policies.UCB1(c=1e6), THREE, horizon=300, trials=10)
    np.testing.assert_allclose(result.pulls, 100)


SETTINGS_SCRIPT = """
import os, jax, matplotlib, numpy as np
matplotlib.use("Agg")
def settings():
    state = np.random.get_state()[1].tolist(), np.geterr(), np.get_printoptions()
    flags = {k: v for k, v in os.environ.items() if k.startswith(("XLA", "JAX", "OMP"))}
    return dict(jax.config.values), dict(matplotlib.rcParams), state, flags
before = settings()
import jaxbandits as jb
jb.simulate(jb.policies.Uniform(), jb.envs.Bernoulli([0.1, 0.2]), horizon=5, trials=5).plot()
after = settings()
assert before[0].items() <= after[0].items() and before[1:] == after[1:]
"""


def test_9_the_users_settings_are_left_alone():
    subprocess.run([sys.executable, "-c", SETTINGS_SCRIPT], check=True)


def test_float64_mode_agrees():
    with jax.enable_x64():
        result = jb.simulate(policies.Thompson(), THREE, horizon=100, trials=2000)
    assert result.data.attrs["precision"] == "float64"
    single = jb.simulate(policies.Thompson(), THREE, horizon=100, trials=2000)
    assert np.isclose(result.final_regret, single.final_regret, rtol=1e-6).mean() > 0.99


def test_a_table_serves_both_precisions():
    env = envs.RewardTable(np.random.default_rng(0).uniform(size=(2100, 2)))
    # JAX 0.10 remembers an array's float32 form for as long as something holds that.
    held = jax.make_jaxpr(lambda key: jb.rollout(policies.Fixed(0), env, key, horizon=9))
    held = held(jax.random.key(0))
    with jax.enable_x64():
        result = jb.simulate(policies.Fixed(0), env, horizon=9, trials=1)
    assert result.final_reward.item() == pytest.approx(env.rewards[:9, 0].sum(), rel=1e-12)


@pytest.mark.engine
def test_the_accelerators_settings_give_the_same_trials(monkeypatch):
    def run():
        policy = policies.UCB1(jb.Sweep([0.5, 2]))
        return jb.simulate(policy, Swap(jb.Sweep([10, 30])), horizon=50, trials=700, record=[7, 50])

    expected = run()
    small = dataclasses.replace(backend.ACCELERATOR, block_trials=2048, options=backend.CPU.options)
    monkeypatch.setattr(backend, "backend_for", lambda device: small)
    result = run()
    assert (result.final_regret == expected.final_regret).mean() > 0.99
    np.testing.assert_allclose(result.mean_regret, expected.mean_regret, rtol=0.01)
