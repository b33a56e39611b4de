"""The protocol of environments."""

import abc
from collections.abc import Callable
from typing import ClassVar, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core import arms
from jaxbandits.core.component import Component, is_built_in, with_members
from jaxbandits.core.fields import PyTree
from jaxbandits.core.random import Rng
from jaxbandits.core.spec import Feedback, Spec

Update = Callable[[PyTree, Feedback, Rng], PyTree]


class Environment(Component, abc.ABC):
    """Pure functions of one trial's hidden state, an immutable pytree of arrays.

    Write `spec`, `init`, `expected_rewards` and `step` in ordinary JAX; the engine batches them.
    """

    knows_regret: ClassVar[bool] = True  # False where the means are unknown, as in a log
    # True where a NaN reward means that none is known for the step, as for a log's unused row. Such
    # an environment keeps the step from the policy in `deliver`, and reports its `reward_rate`.
    censored: ClassVar[bool] = False
    is_bandit: ClassVar[bool] = True  # False where an action's value includes later rewards

    @abc.abstractmethod
    def spec(self) -> Spec:
        """What policies are told."""

    def prepare(self, horizon: int) -> Self:
        """Work out derived fields with `self.evolve`: on the host, once a cell, in float64."""
        if is_built_in(type(self)) or type(self).prepare is not Environment.prepare:
            return self
        return with_members(self, Environment, lambda env: env.prepare(horizon))

    @abc.abstractmethod
    def init(self, rng: Rng) -> PyTree:
        """The state at the start of a trial. Draw the trial's problem here."""

    @abc.abstractmethod
    def expected_rewards(self, state: PyTree) -> Array:
        """Each action's true value in this state, shape `[arms]`. Policies never see it."""

    @abc.abstractmethod
    def step(self, state: PyTree, action: Array, rng: Rng) -> tuple[PyTree, Array]:
        """The next state and the reward. For paired comparisons, draw the same for any action."""

    def context(self, state: PyTree) -> PyTree:
        """What the policy may see before it acts."""
        return None

    def gaps(self, state: PyTree) -> Array:
        """The regret of each action in this state, shape `[arms]`; exactly 0 for an optimal one."""
        # Two copies of one formula can round differently, and a best arm would then have a gap.
        values = arms.once(jnp.asarray(self.expected_rewards(state)))
        return jnp.max(values) - values

    def deliver(
        self, state: PyTree, feedback: Feedback, update: Update, beliefs: PyTree, rng: Rng
    ) -> tuple[PyTree, PyTree]:
        """Pass this step's feedback to the policy; returns the environment's state and its.

        An environment that answers late stores `feedback` and calls `update` for what is due.
        """
        return state, update(beliefs, feedback, rng)

    def reserve(
        self, state: PyTree, feedback: Feedback, update: Update, beliefs: PyTree, rng: Rng
    ) -> PyTree:
        """`init`'s state, with room for whatever `deliver` stores, whose shape the policy decides.

        Called once at a trial's start, with `deliver`'s arguments and a blank `feedback`.
        """
        return state

    def report(self, state: PyTree) -> dict[str, Array]:
        """More results for a finished trial, each a scalar or shape `[arms]`, by name."""
        return {}

    def arm_labels(self) -> tuple[str, ...] | None:
        """The arms' names, for tables and plots."""
        return None
