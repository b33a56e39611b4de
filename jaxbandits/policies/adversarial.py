"""Policies whose guarantees hold for any sequence of bounded rewards."""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.core import arms
from jaxbandits.core.fields import PyTree, Real
from jaxbandits.core.policy import Policy
from jaxbandits.core.random import Rng
from jaxbandits.core.spec import Feedback
from jaxbandits.core.summation import Sum
from jaxbandits.policies import selection
from jaxbandits.policies.values import below_top

_NEWTON_STEPS = 4


class Mixture(NamedTuple):
    gains: Sum  # each arm's estimated total, of rewards rescaled to [0, 1], less a constant
    probabilities: Array
    t: Array


class ImportanceWeighted(Policy):
    """Plays a distribution that depends on unbiased estimates of each arm's total reward."""

    def prepare(self) -> Self:
        self.spec.require_bounded(self, "use a policy for stochastic rewards, such as UCB1")
        return self

    def init(self, rng: Rng) -> Mixture:
        count = self.spec.arms
        return Mixture(Sum.zeros((count,)), jnp.full(count, 1 / count), jnp.int32(0))

    def select(self, state: Mixture, context: PyTree, rng: Rng) -> Array:
        return arms.choose(state.probabilities, rng)

    def probabilities(self, state: Mixture, context: PyTree) -> Array:
        return state.probabilities

    def note(self, state: Mixture, context: PyTree, action: Array) -> PyTree:
        return arms.take(state.probabilities, action)

    def rescaled(self, reward: Array) -> Array:
        low, high = self.spec.reward_range
        return (reward - low) / (high - low)


class Exp3(ImportanceWeighted):
    """Plays (1 - gamma) softmax(gamma G / K) + gamma / K, where G sums reward / probability.

    Auer, Cesa-Bianchi, Freund and Schapire (2002, figure 1).

    Attributes:
        gamma: by default min(1, sqrt(K ln K / ((e - 1) T))), for a regret of 2.63 sqrt(T K ln K).
    """

    gamma: Real = None
    differentiable = ("gamma",)

    def validate(self) -> None:
        self.require_probability("gamma")

    def prepare(self) -> Self:
        count, horizon = self.spec.arms, self.spec.horizon
        tuned = min(1.0, math.sqrt(count * math.log(count) / ((math.e - 1) * horizon)))
        return super().prepare().evolve(gamma=tuned if self.gamma is None else self.gamma)

    def update(self, state: Mixture, feedback: Feedback, rng: Rng) -> Mixture:
        estimate = self.rescaled(feedback.reward) / feedback.note
        gains, floor = state.gains.plus_at(feedback.action, estimate), self.gamma / self.spec.arms
        weights = selection.probabilities(floor * below_top(gains))
        return Mixture(gains, (1 - self.gamma) * weights + floor, state.t + 1)


class TsallisINF(ImportanceWeighted):
    """Plays w = 4 / (eta (L - x))^2, where L sums estimated losses and x makes w sum to 1.

    Zimmert and Seldin (2021), with eta = c / sqrt(t) at step t. Its regret is of order sqrt(K T)
    against any rewards, and logarithmic against stochastic ones.

    Attributes:
        c: by default 2, or 4 with `reduced_variance`, as in their theorem 1.
        reduced_variance: measure losses from 1/2, for arms with w >= eta^2, and not from 0.
    """

    c: Real = None
    reduced_variance: bool = False

    def validate(self) -> None:
        self.require_positive("c")

    def prepare(self) -> Self:
        default = 4.0 if self.reduced_variance else 2.0
        return super().prepare().evolve(c=default if self.c is None else self.c)

    def note(self, state: Mixture, context: PyTree, action: Array) -> PyTree:
        likely = state.probabilities >= self._eta(state.t) ** 2 if self.reduced_variance else None
        return super().note(state, context, action), likely

    def update(self, state: Mixture, feedback: Feedback, rng: Rng) -> Mixture:
        (probability, likely), arm, gains = feedback.note, feedback.action, state.gains
        loss = 1 - self.rescaled(feedback.reward)
        if likely is not None:
            baseline = jnp.where(likely, 0.5, 0)
            gains, loss = gains.plus(-baseline), loss - arms.take(baseline, arm)
        gains = gains.plus_at(arm, -loss / probability)
        behind = -self._eta(state.t + 1) / 2 * below_top(gains)
        return Mixture(gains, tsallis_weights(behind), state.t + 1)

    def _eta(self, seen: Array) -> Array:
        return self.c * lax.rsqrt((seen + 1).astype(float))


def tsallis_weights(behind: Array) -> Array:
    """(behind + x)^-2, for the x that makes these sum to 1."""
    behind, x = behind - jnp.min(behind), jnp.ones(())
    for _ in range(_NEWTON_STEPS):
        # Newton's method on sum^(-1/2), which is concave in x and nearly straight.
        inverse = 1 / (behind + x)
        total = jnp.sum(inverse**2)
        x = x + total * (jnp.sqrt(total) - 1) / jnp.sum(inverse**3)
    weights = (behind + x) ** -2
    return weights / jnp.sum(weights)
