"""Planners for a known model.

`transitions[s, a, s']` is a probability, and `rewards[s, a]` a mean; `rewards[s, a, s']` works too.
Lists and NumPy arrays are solved in float64 on the host. JAX arrays are solved in JAX, also under
`jit` and `vmap`, where a plan that does not converge is NaN instead of an error.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.components.errors import RefusalError
from jaxbandits.components.fields import Real, Reals, count_argument, sums_to_one
from jaxbandits.mdp import bellman
from jaxbandits.system.memory import require_memory

SWEEPS = 100_000


class Plan(NamedTuple):
    """Optimal values.

    Attributes:
        action_values: `[states, actions]`, or `[steps, states, actions]` for episodes. For the
            average reward they are relative: the best state's value is 0.
        gain: the optimal average reward a step, from the planners that seek it.
    """

    action_values: Reals
    gain: Real = None

    @property
    def values(self) -> Reals:
        return self.action_values.max(-1)

    @property
    def policy(self) -> Reals:
        """The first optimal action in each state."""
        return self.action_values.argmax(-1)


def backward_induction(transitions: Reals, rewards: Reals, steps: int) -> Plan:
    """Q_h = r + P max Q_(h+1), for an episode of `steps` steps."""
    transitions, rewards = _model(transitions, rewards)
    steps = count_argument("steps", steps)
    require_memory({f"the values of {steps:,} steps: plan for fewer": 16 * steps * rewards.size})
    return Plan(
        bellman.backward(
            lambda values, _: rewards + bellman.expectation(transitions, values),
            0 * rewards[:, 0],
            steps,
        )
    )


def value_iteration(
    transitions: Reals, rewards: Reals, discount: Real, *, tolerance: Real = 1e-10
) -> Plan:
    """Q = r + discount P max Q, to within `tolerance` times the range of the rewards.

    It stops on the span of a sweep's change, and extrapolates (Puterman 1994, section 6.6.3).
    """
    transitions, rewards = _model(transitions, rewards, discount)
    _require_discount(discount)
    return solve(lambda v: bellman.expectation(transitions, v), rewards, discount, tolerance)


def policy_iteration(transitions: Reals, rewards: Reals, discount: Real) -> Plan:
    """Howard's method: evaluate a policy by a linear solve and improve it, until it is optimal."""
    transitions, rewards = _model(transitions, rewards, discount)
    _require_discount(discount)
    xp, states = bellman.namespace(rewards), np.arange(len(rewards))

    def improve(state: tuple[Reals, Reals, Any]) -> tuple[Reals, Reals, Any]:
        policy = state[0]
        system = xp.eye(len(states), dtype=rewards.dtype) - discount * transitions[states, policy]
        values = xp.linalg.solve(system, rewards[states, policy])
        action_values = rewards + discount * bellman.expectation(transitions, values)
        # A gain within rounding is none, or equal actions would take turns for ever.
        rounding = 16 * float(np.finfo(values.dtype).eps) * abs(values).max()
        better = action_values.max(-1) > action_values[states, policy] + rounding
        policy = xp.where(better, action_values.argmax(-1), policy)
        return policy, action_values, xp.where(better.any(), state[2] - 1, 0)

    first = (rewards.argmax(-1), rewards, xp.int32(rewards.size + 100))
    return Plan(bellman.repeat(lambda state: state[2] > 0, improve, first)[1])


def average_reward_iteration(
    transitions: Reals, rewards: Reals, *, tolerance: Real = 1e-10
) -> Plan:
    """gain + Q = r + P max Q, by relative value iteration (Puterman 1994, section 8.5).

    Periodic chains are fine. The optimal gain must be the same from every state.
    """
    transitions, rewards = _model(transitions, rewards)
    return solve(lambda v: bellman.expectation(transitions, v), rewards, None, tolerance)


def extended_value_iteration(
    transitions: Reals,
    rewards: Reals,
    transition_radius: Reals,
    reward_radius: Reals = 0.0,
    *,
    tolerance: Real = 1e-10,
) -> Plan:
    """The best average reward of any MDP near this one (Jaksch, Ortner and Auer 2010, 3.1).

    Args:
        transition_radius: the L1 distance allowed from each row of `transitions`.
        reward_radius: how much higher each mean reward may be. Both are one number, or
            `[states, actions]`.
    """
    transitions, rewards = _model(transitions, rewards, transition_radius, reward_radius)
    xp, radii = bellman.namespace(rewards), []
    for name, given in (("transition_radius", transition_radius), ("reward_radius", reward_radius)):
        radius = xp.asarray(given, rewards.dtype)
        _require(radius.shape in ((), rewards.shape), f"{name} must be one number, or one a pair")
        _require((radius >= 0) & (radius < np.inf), f"{name} must be finite and at least 0")
        radii.append(xp.broadcast_to(radius, rewards.shape))
    return solve(
        lambda values: bellman.optimistic_expectation(transitions, radii[0], values),
        rewards + radii[1],
        None,
        tolerance,
    )


def solve(expect: bellman.Backup, rewards: Reals, discount: Real, tolerance: Real) -> Plan:
    """The discounted plan, or with no discount the average-reward one, for P v = `expect(v)`."""
    _require(tolerance >= 0, f"tolerance={tolerance} must be at least 0")
    xp, low = bellman.namespace(rewards), rewards.min()
    relative = rewards - low
    factor = 1.0 if discount is None else discount
    slack = tolerance * relative.max() * (1.0 if discount is None else 1 - discount)

    def backup(values: Reals) -> Reals:
        return relative + factor * expect(values)

    last = bellman.converge(backup, 0 * relative[:, 0], slack, SWEEPS)
    _require(
        converged := last.converged(slack),
        f"Value iteration has not settled after {SWEEPS:,} sweeps. The optimal average reward "
        "depends on the starting state, or the MDP mixes very slowly: use episodes, or a discount "
        "further from 1",
    )
    action_values = xp.where(converged, backup(last.values) - last.gain, np.nan)
    if discount is None:
        return Plan(action_values, xp.where(converged, low + last.gain, np.nan)[()])
    return Plan(action_values + (low + last.gain) / (1 - discount))


def _model(transitions: Reals, rewards: Reals, *others: Any) -> tuple[Reals, Reals]:
    """The checked arrays, with one mean reward a pair."""
    xp = bellman.namespace(transitions, rewards, *others)
    transitions, rewards = xp.asarray(transitions, float), xp.asarray(rewards, float)
    shape = transitions.shape
    _require(
        len(shape) == 3 and shape[0] == shape[2] and 0 not in shape,
        f"transitions has shape {shape}: give [states, actions, states]",
    )
    _require(
        rewards.shape in (shape, shape[:2]),
        f"rewards has shape {rewards.shape}: give {shape[:2]} or {shape}",
    )
    totals = transitions.sum(-1, keepdims=True)
    _require(transitions >= 0, "transitions must hold probabilities")
    _require(sums_to_one(transitions), "transitions must sum to 1 over its last axis")
    _require(xp.isfinite(rewards), "rewards must be finite")
    transitions = transitions / totals
    return transitions, (transitions * rewards).sum(-1) if rewards.ndim == 3 else rewards


def _require_discount(discount: Real) -> None:
    _require(
        np.ndim(discount) == 0 and (discount >= 0) & (discount < 1),
        f"discount={discount} must be at least 0 and below 1; for 1, use average_reward_iteration",
    )


def _require(holds: Any, complaint: str) -> None:
    if not isinstance(holds, jax.core.Tracer) and not np.all(holds):
        raise RefusalError(f"{complaint}.")
