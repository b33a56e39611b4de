"""A user's code gives in `simulate` what it gives in ordinary JAX."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxbandits as jb
from jaxbandits import envs, policies
from support import accelerator_settings

pytestmark = pytest.mark.engine

THREE = envs.Bernoulli([0.2, 0.7, 0.5])


class Idiomatic(jb.Policy):
    """Tries arms first by 0 / 0, in a random order, and counts with `apply`."""

    def init(self, rng):
        return jnp.zeros(3), jnp.zeros(3), jnp.zeros((), jnp.float32)

    def select(self, state, context, rng):
        order = jnp.argsort(rng.uniform(3))
        return order[jnp.argmax((state[0] / state[1])[order])]

    def update(self, state, feedback, rng):
        sums, counts, _ = state
        counts = counts.at[feedback.action].apply(lambda n: n + 1)
        counts = lax.dynamic_update_slice(counts, jnp.zeros(0), [feedback.action])
        one = lax.platform_dependent(cpu=lambda: 1.0, default=lambda: 2.0)
        narrow = jnp.full(600, 1 + feedback.reward, jnp.bfloat16)
        square = jnp.matmul(narrow, narrow).astype(jnp.float32)
        return sums.at[feedback.action].add(feedback.reward * one), counts, square

    def report(self, state):
        return {"square": state[2]}


def test_every_back_end_gives_the_trials_of_rollout():
    keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(0), jnp.arange(70))
    runs = jax.jit(jax.vmap(lambda key: jb.rollout(Idiomatic(), THREE, key, horizon=30)))(keys)
    assert (np.sort(runs.actions[:, :3]) == np.arange(3)[None]).all()
    for settings in (jb.plain_backend(False), jb.plain_backend(), accelerator_settings()):
        with settings:
            result = jb.simulate(Idiomatic(), THREE, horizon=30, trials=70)
        np.testing.assert_allclose(result.final_regret, runs.gaps.sum(1), rtol=1e-5)
        np.testing.assert_array_equal(result.square, runs.policy_state[2])


def test_a_plain_result_says_so_and_is_extended_as_it_began(tmp_path):
    size = {"horizon": 30, "trials": 5, "checkpoint": tmp_path}
    assert "plain" not in jb.simulate(Idiomatic(), THREE, **size).data.attrs["device"]
    with jb.plain_backend():
        result = jb.simulate(Idiomatic(), THREE, **size)
    longer = jb.extend(result, trials=2)
    assert longer.data.attrs["device"] == result.data.attrs["device"]
    assert longer.data.attrs["device"].endswith("plain back end")


class Talking(policies.Uniform):
    def select(self, state, context, rng):
        action = rng.integer(3)
        jax.debug.print("step")
        lax.cond(action > 0, lambda: None, lambda: jax.debug.print("first arm"))
        same = jax.pure_callback(lambda a: a, jax.ShapeDtypeStruct((), jnp.int32), action)
        return same


@pytest.mark.parametrize("settings", [lambda: jb.plain_backend(False), accelerator_settings])
def test_a_print_happens_once_for_each_step_that_reaches_it(settings, capsys):
    with settings():
        result = jb.simulate(Talking(), THREE, horizon=5, trials=3)
    lines = capsys.readouterr().out.splitlines()
    assert lines.count("step") == 15
    assert 0 < lines.count("first arm") == round(3 * float(result.pulls[0]))


class Wavy(policies.IndexPolicy):
    """Finds its best arm by comparison, which fails if two copies of a formula round apart."""

    def index(self, stats):
        wave = 0.3 * jnp.sin(stats.count * 0.7 + stats.t * 0.1) * stats.mean + 0.1 * stats.t
        found = jnp.any(wave == jnp.max(wave)) & (jnp.argmin(wave * 1.1 + stats.t) < 3)
        return jnp.where(found, stats.mean, jnp.nan)


@pytest.mark.parametrize("settings", [lambda: jb.plain_backend(False), accelerator_settings])
def test_the_largest_element_equals_the_maximum(settings):
    with settings():
        result = jb.simulate(Wavy(), THREE, horizon=300, trials=64)
    assert result.pulls.sum() == pytest.approx(300)


SOLVING = """
import jax.numpy as jnp, jaxbandits as jb

class Solving(jb.Policy):
    def init(self, rng):
        return jnp.eye(20), jnp.zeros(20)

    def select(self, state, X, rng):
        solved = jnp.linalg.solve(state[0], X.T)
        return jb.argmax(state[1] @ solved + jnp.sqrt(jnp.sum(X.T * solved, 0)), rng)

    def update(self, state, feedback, rng):
        x = feedback.context[feedback.action]
        return state[0] + jnp.outer(x, x), state[1] + feedback.reward * x

env = jb.envs.Linear(20, 100, shared=True)
print(jb.simulate(Solving(), env, horizon=40, trials=512).pulls.sum().item())
"""


def test_linear_solves_on_every_core_finish():
    # In a process of its own, since nothing can interrupt a deadlock in XLA.
    done = subprocess.run([sys.executable, "-c", SOLVING], capture_output=True, timeout=200)
    assert float(done.stdout) == pytest.approx(40)
