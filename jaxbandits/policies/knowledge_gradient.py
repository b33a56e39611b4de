"""The knowledge gradient."""

import math
from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from jaxbandits import priors
from jaxbandits.components.fields import PyTree, Real
from jaxbandits.numerics import arms
from jaxbandits.policies.bayesian import TimedBayesianPolicy
from jaxbandits.policies.extended import Extended
from jaxbandits.policies.selection import (
    Argmax,
    Rule,
)


class KnowledgeGradient(TimedBayesianPolicy):
    """The highest posterior mean + (steps left after this one) x (the value of one more reward).

    That value is the expected rise in the highest posterior mean (Ryzhov, Powell and Frazier 2012).
    It takes a Beta or a Normal prior; see `BayesianPolicy`. With a Beta prior the value is 0 unless
    one reward could change the leader, so the policy can stop exploring early. Where arms are
    masked, the highest mean is that of the available ones.

    Attributes:
        discount: if given, discount / (1 - discount) replaces the steps left.
    """

    prior: priors.Prior | None = None
    discount: Real = None
    noise_std: Real = None

    def validate(self) -> None:
        super().validate()
        self.require("discount", lambda g: (g >= 0) & (g < 1), "must be at least 0 and below 1")

    def prepare(self) -> Self:
        policy = super().prepare()
        policy.require_model(priors.Beta, priors.Normal)
        return policy

    def action_rule(self, state: Extended, context: PyTree) -> Rule:
        if self.discount is None:
            future = jnp.maximum(self.spec.horizon - 1 - state.extra, 0)
        else:
            future = self.discount / (1 - self.discount)
        model: PyTree = self.model
        if isinstance(model, priors.Beta):
            a, b = model.posterior(state.inner)
            mean = a / (a + b)
            return Argmax(mean + future * _beta_value(mean, a + b, self._lead(mean)))
        mean, std = model.posterior(state.inner)
        index = mean + future * _normal_value(std, model.noise_std, self._lead(mean))
        return Argmax(jnp.where(std < jnp.inf, index, jnp.inf))

    def _lead(self, means: Array) -> Array:
        """Each mean less the highest of the other available ones."""
        means = arms.masked(means, self.spec.available)
        means = arms.once(means)  # Stored: they are compared with their maximum.
        top = jnp.max(means)
        alone = jnp.sum(means == top) == 1
        second = jnp.where(alone, jnp.max(jnp.where(means == top, -jnp.inf, means)), top)
        return means - jnp.where(means == top, second, top)


def _beta_value(mean: Array, weight: Array, lead: Array) -> Array:
    # A leader gains by a failure that unseats it, and any other arm by a success that crowns it.
    chance = jnp.where(lead > 0, 1 - mean, mean)
    return chance * jnp.maximum((1 - chance) / (weight + 1) - abs(lead), 0)


def _normal_value(std: Array, noise_std: Array, lead: Array) -> Array:
    move = jnp.where(std > 0, std * std * lax.rsqrt(std * std + noise_std**2), 0)
    z = jnp.where(move > 0, jnp.minimum(abs(lead) / move, 30), 30)
    excess = jnp.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * lax.erfc(z / math.sqrt(2)) / 2
    return move * jnp.maximum(excess, 0)
