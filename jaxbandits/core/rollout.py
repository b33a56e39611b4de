"""One whole trial as a pure function."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.components.errors import RefusalError
from jaxbandits.components.fields import PyTree
from jaxbandits.core import trial
from jaxbandits.core.checks import overflow, tracing
from jaxbandits.core.checks.draws import require_fresh_draws
from jaxbandits.core.environment import Environment
from jaxbandits.core.policy import Policy
from jaxbandits.core.step import States
from jaxbandits.numerics.random import Rng


class Rollout(NamedTuple):
    """One trial. Once it has stopped, its actions are -1, and its rewards and gaps are 0.

    Attributes:
        actions, rewards: one entry a step.
        gaps: each step's pseudo-regret. NaN where the means are unknown, for an action that was
            not allowed, and after an integer overflow.
        policy_state, env_state: at the end.
    """

    actions: PyTree
    rewards: Array
    gaps: Array
    policy_state: PyTree
    env_state: PyTree


def rollout(policy: Policy, env: Environment, key: Array, *, horizon: int) -> Rollout:
    """One trial as a pure function, for your own `jit`, `vmap` and `grad`.

    With `key = jax.random.fold_in(jax.random.key(seed), n)`, it draws the random numbers of trial
    `n` in `simulate`. The compiler may round differently here, which can change a close choice.
    """
    policy, env = trial.bind(policy, env, horizon)
    rng = Rng.from_key(key)

    def advance(carry: tuple[States, Any], t: Array) -> tuple[Any, Any]:
        step = trial.step(policy, env, carry[0], rng.at(t))
        gap = jnp.where(step.is_allowed, jnp.nan if (gap := step.gap) is None else gap, jnp.nan)
        idle = jax.tree.map(lambda x: jnp.full_like(x, -1), step.action), *jnp.zeros(2)
        new = (step.after, step.stopped), (step.action, step.reward, gap)
        return trial.frozen(carry[1], (carry, idle), new)

    with tracing.checked(policy, env):
        first = trial.start(policy, env, rng)
        steps = jnp.arange(1, int(horizon) + 1)
        (states, _), (actions, rewards, gaps) = lax.scan(
            advance, (first.after, first.stopped), steps
        )
    if tracing.holds_users_code(jax.tree.structure((policy, env))):
        gaps = jnp.where(_checked_overflow(policy, env, states, rng), jnp.nan, gaps)
    return Rollout(actions, rewards, gaps, *states)


def _checked_overflow(policy: Policy, env: Environment, last: States, rng: Rng) -> Array:
    """Refuse repeated draws and an overflow; under `jit`, return whether there is one."""

    def traced(states: States, rng: Rng) -> Any:
        return trial.start(policy, env, rng).after, trial.step(policy, env, states, rng.at(1)).after

    jaxpr, owner = jax.make_jaxpr(traced)(last, rng), tracing.owners(policy, env)
    known = jax.tree.leaves(last) + [None] * len(jax.tree.leaves(rng))
    require_fresh_draws(jaxpr, [leaf is None for leaf in known], owner)
    wrapped = overflow.overflowed(jaxpr, known)
    if not isinstance(wrapped, jax.core.Tracer) and wrapped:
        raise RefusalError(f"In {owner}, {overflow.CAUSE}.")
    return wrapped
