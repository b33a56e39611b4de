"""The base of MDPs whose model is the same in every trial, and is solved once on the host."""

import abc
import functools
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.components.errors import RefusalError
from jaxbandits.components.fields import Reals, derived
from jaxbandits.mdp import bellman, planners
from jaxbandits.mdp.envs.base import MDP, Place
from jaxbandits.mdp.envs.outcomes import Outcomes, thresholds
from jaxbandits.mdp.spec import MDPSpec
from jaxbandits.numerics import arms
from jaxbandits.numerics.random import Rng
from jaxbandits.system.memory import require_memory

_TOLERANCE = 1e-13  # of value iteration, as a share of the rewards' range
_ROUNDING = 1e-12  # action values closer than this share of their size are equal
_SETTLED = 1e-9  # the same, where they come from value iteration


class Lookup(NamedTuple):
    """What a step reads."""

    ends: Reals  # [states, actions, outcomes - 1]
    successors: Reals  # [states, actions, outcomes]
    rewards: Reals  # the same, but for a last axis of 1 where the outcome makes no difference
    noise: Reals  # [states, actions], or None
    start_ends: Reals
    start_states: Reals
    values: Reals  # [steps, states], or [1, states] where the state tells the step
    gaps: Reals  # the same, with a last axis of actions


class FixedMDP(MDP):
    """Subclasses write `outcomes`. No table is held for each trial, and none is dense."""

    layered: ClassVar[bool] = False
    lookup: Lookup = derived()

    @abc.abstractmethod
    def outcomes(self) -> Outcomes:
        """The model."""

    def start_probabilities(self) -> np.ndarray:
        return np.eye(1, len(self._outcomes.rewards))[0]

    def noise_levels(self) -> Reals:
        """The standard deviation of Gaussian reward noise, for each pair or for all; or None."""
        return None

    def model(self) -> tuple[np.ndarray, np.ndarray]:
        """Transitions `[states, actions, states]` and mean rewards, as the planners take them."""
        states, actions, _ = self._outcomes.rewards.shape
        require_memory({"a dense model: use fewer states": 8 * states**2 * actions})
        return self._outcomes.dense(), self._outcomes.mean_rewards

    def optimal_plan(self) -> planners.Plan:
        """The optimal values that regret is measured by."""
        action_values, gain = self._plan
        if self.layered:
            action_values = action_values.reshape(self.episode_length, -1, action_values.shape[-1])
        return planners.Plan(action_values.copy(), gain)

    def optimal_value(self) -> float:
        """The optimal return of an episode, discounted return, or average reward a step."""
        plan = self._plan
        if plan.gain is not None:
            return float(plan.gain)
        return float(np.atleast_2d(plan.values)[0] @ self.start_probabilities())

    def spec(self) -> MDPSpec:
        states, actions, _ = self._outcomes.rewards.shape
        low, high, noise = self._outcomes.rewards.min(), self._outcomes.rewards.max(), None
        if low == high:
            low, high = min(low, 0.0), max(high, 0.0) + (high == 0)
        if self.noise_levels() is not None:
            noise = np.max(self.noise_levels())
        spec = MDPSpec(
            actions,
            family=None if noise is None else "gaussian",
            reward_range=(low, high) if noise is None else None,
            noise_std=noise,
            states=states,
            episode_length=self.episode_length,
            mean_range=(low, high),
            discount=self.discount,
            layered=self.layered,
            idle_reward=self._idle_reward,
        )
        return spec.evolve(start=self.start_probabilities()[: spec.width])

    def prepare(self, horizon: int) -> Self:
        return self.evolve(lookup=self._lookup)

    def first_state(self, rng: Rng) -> Array:
        lookup = self.lookup
        return arms.take(lookup.start_states, arms.search(lookup.start_ends, (), rng.uniform()))

    def move(self, place: Place, action: Array, rng: Rng) -> tuple[Array, Array]:
        lookup, pair = self.lookup, (place.seen.state, action)
        outcome = arms.search(lookup.ends, pair, rng.uniform())
        reached = arms.take(lookup.successors, (*pair, outcome))
        reward = arms.take(lookup.rewards, (*pair, outcome))
        if lookup.noise is not None:
            reward += arms.take(lookup.noise, pair) * rng.normal()
        return reached.astype(jnp.int32), reward

    def gaps(self, state: Place) -> Array:
        return arms.take(self.lookup.gaps, (state.seen.step, state.seen.state))

    def expected_rewards(self, state: Place) -> Array:
        value = arms.take(self.lookup.values, (state.seen.step, state.seen.state))
        return value - self.gaps(state)

    # Cached, so that the cells of a sweep solve the model once, and share its large tables.
    @functools.cached_property
    def _outcomes(self) -> Outcomes:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self)):
            raise RefusalError(
                f"{type(self).__name__} is solved on the host, so its numbers cannot be traced: "
                "build it outside jit and vmap, or use jb.Sweep."
            )
        return self.outcomes()

    @functools.cached_property
    def _idle_reward(self) -> float:
        """0 if any step pays it, as in the textbooks; else the median, which follows a shift."""
        rewards = self._outcomes.rewards
        return 0.0 if (rewards == 0).any() else float(np.median(rewards))

    @functools.cached_property
    def _plan(self) -> planners.Plan:
        return self._solve(self._outcomes.mean_rewards)

    def _solve(self, rewards: np.ndarray) -> planners.Plan:
        outcomes, steps = self._outcomes, self.episode_length
        if steps is None:
            try:
                return planners.solve(outcomes.expectation, rewards, self.discount, _TOLERANCE)
            except ValueError as error:
                raise RefusalError(f"{self} has no exact regret. {error}") from None
        layers = steps if self.layered else 1
        width = len(rewards) // layers
        size = 48 * steps * rewards.size / layers
        require_memory({f"the optimal values of {steps:,} steps: shorten the episodes": size})

        def backup(values: np.ndarray, step: int) -> np.ndarray:
            rows = slice(step % layers * width, (step % layers + 1) * width)
            chances, successors = outcomes.probabilities[rows], outcomes.successors[rows]
            return rewards[rows] + (chances * values[successors % width]).sum(-1)

        action_values = bellman.backward(backup, np.zeros(width), steps)
        return planners.Plan(action_values.reshape(-1, *rewards.shape))

    @functools.cached_property
    def _lookup(self) -> Lookup:
        probabilities, successors, rewards = self._outcomes
        means, noise = self._outcomes.mean_rewards, self.noise_levels()
        start = Outcomes.of(self.start_probabilities(), np.arange(len(means)), 0)
        return Lookup(
            thresholds(probabilities),
            successors,
            rewards[..., :1] if (rewards == rewards[..., :1]).all() else rewards,
            None if noise is None else np.broadcast_to(noise, means.shape),
            thresholds(start.probabilities),
            start.successors,
            np.atleast_2d(self._plan.values),
            self._exact_gaps(means),
        )

    def _exact_gaps(self, means: np.ndarray) -> np.ndarray:
        # Gaps ignore a shift of all rewards, and their rounding does not.
        plan = self._plan if means.min() == 0 else self._solve(means - means.min())
        values = plan.action_values.reshape(-1, *means.shape)
        gaps = values.max(-1, keepdims=True) - values
        if self.episode_length is None:
            noise = _SETTLED * (np.ptp(means) + np.ptp(values))
        else:
            noise = _ROUNDING * values.max(-1, keepdims=True)
        return gaps * (gaps > noise + np.finfo(float).eps * abs(means).max())
