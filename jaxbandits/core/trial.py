"""One trial: its start and its step. The engine and `rollout` both run exactly this."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.core import arms
from jaxbandits.core.checks import overflow, tracing
from jaxbandits.core.checks.draws import require_fresh_draws
from jaxbandits.core.component import find_sweeps
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import RefusalError
from jaxbandits.core.fields import PyTree, count_argument
from jaxbandits.core.policy import Policy
from jaxbandits.core.random import Rng, reusable
from jaxbandits.core.spec import Feedback


class States(NamedTuple):
    policy: PyTree
    env: PyTree


class Outcome(NamedTuple):
    action: Array
    reward: Array
    gap: Array


class Rollout(NamedTuple):
    """One trial. The first three fields have shape `[horizon]`."""

    actions: Array
    rewards: Array
    gaps: Array  # each step's pseudo-regret; NaN for an action out of range, or an overflow
    policy_state: PyTree
    env_state: PyTree


def require_kinds(policy: Any, env: Any) -> None:
    for name, value, kind in (("policy", policy, Policy), ("env", env, Environment)):
        if not isinstance(value, kind):
            hint = f"call it: {value.__name__}(...)" if isinstance(value, type) else "pass one"
            raise RefusalError(f"{name}={value!r} is not a jb.{kind.__name__} object: {hint}.")


def prepare(policy: Policy, env: Environment, horizon: int) -> tuple[Policy, Environment]:
    """Check the pair against each other and work out their derived fields, on the host."""
    cell = policy.bind(env.spec().evolve(horizon=horizon)), env.prepare(horizon)
    if not isinstance(cell[1], Environment):
        raise RefusalError(f"{env}: prepare must return self, or self.evolve(...).")
    overflow.require_fitting(cell)
    return cell


def bind(policy: Policy, env: Environment, horizon: int) -> tuple[Policy, Environment]:
    """The policy and environment, ready for calls of their methods in a loop of your own."""
    require_kinds(policy, env)
    if any(find_sweeps((policy, env))):
        raise RefusalError("One trial has no sweeps: use jb.simulate, or jax.vmap over the values.")
    return jax.tree.map(jnp.asarray, prepare(policy, env, count_argument("horizon", horizon)))


def start(policy: Policy, env: Environment, rng: Rng) -> States:
    first = policy.init(rng.fork("policy")), env.init(rng.fork("problem"))
    beliefs, state = reusable(_typed(first))
    action, context = jnp.int32(0), env.context(state)
    blank = Feedback(action, jnp.zeros(()), context, context, policy.note(beliefs, context, action))
    return States(beliefs, _typed(env.reserve(state, blank, policy.update, beliefs, rng)))


def step(policy: Policy, env: Environment, states: States, rng: Rng) -> tuple[States, Outcome]:
    context = env.context(states.env)
    action = jnp.asarray(policy.select(states.policy, context, rng.fork("select")))
    if action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
        raise RefusalError(f"{policy}: select returned {jax.typeof(action)}; return one integer.")
    action = arms.once(action.astype(jnp.int32))

    gaps = jnp.asarray(env.gaps(states.env), float)
    env_state, reward = env.step(states.env, action, rng.fork("step"))
    if gaps.shape != (policy.spec.arms,) or jnp.ndim(reward):
        raise RefusalError(
            f"{env}: expected_rewards has shape {gaps.shape} and the reward {jnp.shape(reward)}; "
            f"return shapes ({policy.spec.arms},) and ()."
        )
    reward = arms.once(jnp.asarray(reward, float))

    note = policy.note(states.policy, context, action)
    feedback = Feedback(action, reward, context, env.context(reusable(env_state)), note)
    env_state, policy_state = env.deliver(
        env_state, feedback, policy.update, states.policy, rng.fork("update")
    )
    after = States(
        _alike(f"{policy}: update", states.policy, policy_state),
        _alike(f"{env}: step", states.env, env_state),
    )
    return after, Outcome(action, reward, arms.take(gaps, action))


def rollout(policy: Policy, env: Environment, key: Array, *, horizon: int) -> Rollout:
    """One trial as a pure function, for your own `jit`, `vmap` and `grad`.

    With `key = jax.random.fold_in(jax.random.key(seed), n)`, it draws the random numbers of trial
    `n` in `simulate`. The compiler may round differently here, which can change a close choice.
    """
    policy, env = bind(policy, env, horizon)
    rng = Rng.from_key(key)
    with tracing.checked(policy, env):
        states, outcomes = lax.scan(
            lambda states, t: step(policy, env, states, rng.at(t)),
            start(policy, env, rng),
            jnp.arange(1, int(horizon) + 1),
        )
    actions, rewards, gaps = outcomes
    valid = (actions >= 0) & (actions < policy.spec.arms)
    if tracing.holds_users_code(jax.tree.structure((policy, env))):
        valid &= ~_checked_overflow(policy, env, states, rng)
    return Rollout(actions, rewards, jnp.where(valid, gaps, np.nan), *states)


def _checked_overflow(policy: Policy, env: Environment, last: States, rng: Rng) -> Array:
    """Refuse repeated draws and an overflow; under `jit`, return whether there is one."""

    def traced(states: States, rng: Rng) -> Any:
        return start(policy, env, rng), step(policy, env, states, rng.at(1))

    jaxpr, owner = jax.make_jaxpr(traced)(last, rng), tracing.owners(policy, env)
    known = jax.tree.leaves(last) + [None] * len(jax.tree.leaves(rng))
    require_fresh_draws(jaxpr, [leaf is None for leaf in known], owner)
    wrapped = overflow.overflowed(jaxpr, known)
    if not isinstance(wrapped, jax.core.Tracer) and wrapped:
        raise RefusalError(f"In {owner}, {overflow.CAUSE}.")
    return wrapped


def _typed(state: PyTree) -> PyTree:
    # Python numbers are weakly typed, and would change type on their first step.
    return jax.tree.map(lambda x: jnp.array(x, jnp.asarray(x).dtype), state)


def _alike(source: str, before: PyTree, after: PyTree) -> PyTree:
    def types(tree: PyTree) -> PyTree:
        return jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", tree)

    after = jax.tree.map(jnp.asarray, after)
    if jax.tree.flatten(types(before)) != jax.tree.flatten(types(after)):
        raise RefusalError(
            f"{source} turned a state of {types(before)} into {types(after)}: keep the "
            "structure, shapes and dtypes that init returns."
        )
    return after
