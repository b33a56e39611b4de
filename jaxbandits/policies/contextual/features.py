"""The base of policies that predict rewards from features."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core import arms
from jaxbandits.core.errors import RefusalError
from jaxbandits.core.fields import PyTree
from jaxbandits.core.policy import Policy
from jaxbandits.core.spec import Feedback


class FeaturePolicy(Policy):
    """Reads the context as features: `[dim]`, `[arms, dim]`, or an integer's one-hot vector."""

    def prepare(self) -> Self:
        spec = self.spec
        if spec.features is None and spec.contexts is None:
            raise RefusalError(
                f"{self} needs a context, and this environment declares none: use one such as "
                "envs.Linear or envs.Classification, or a policy such as policies.UCB1."
            )
        if not self.shape or self.shape[:-1] not in ((), (spec.arms,)):
            raise RefusalError(
                f"{self} cannot read features={self.shape}: declare (dim,) or ({spec.arms}, dim)."
            )
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.spec.contexts or 0,) if self.spec.features is None else self.spec.features

    @property
    def features_per_arm(self) -> bool:
        return len(self.shape) == 2

    def features(self, context: PyTree) -> Array:
        if self.spec.features is None:
            return (jnp.arange(self.shape[0]) == context).astype(float)
        if jnp.shape(context) != self.shape:
            raise RefusalError(
                f"{self} got a context of shape {jnp.shape(context)}, and the environment declares "
                f"features={self.shape}: make them agree."
            )
        return jnp.asarray(context, float)

    def chosen_features(self, feedback: Feedback) -> Array:
        """The features of the action that earned this feedback."""
        x = self.features(feedback.context)
        return arms.take(x, feedback.action) if self.features_per_arm else x


def with_intercept(x: Array) -> Array:
    return jnp.concatenate([x, jnp.ones((*x.shape[:-1], 1))], -1)
