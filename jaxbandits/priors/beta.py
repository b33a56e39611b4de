"""The Beta prior, for bounded rewards."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import scipy
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core import arms, quantiles
from jaxbandits.core.fields import Reals
from jaxbandits.core.moments import Moments
from jaxbandits.core.random import Rng
from jaxbandits.core.spec import Spec
from jaxbandits.priors.base import Prior, on_host


class BinaryCounts(NamedTuple):
    """Each arm's counts, int32 `[arms]`."""

    successes: Array
    failures: Array


class Beta(Prior):
    """Beta(a, b), where `a` counts successes; the posterior is Beta(a + successes, b + failures).

    Rewards are rescaled from their declared range to [0, 1], and a fractional one counts as a
    success with that probability (Agrawal and Goyal 2012, algorithm 2).
    """

    a: Reals = 1.0
    b: Reals = 1.0

    def validate(self) -> None:
        self.require_positive("a", "b")

    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        return rng.beta(jnp.broadcast_to(self.a, shape), jnp.broadcast_to(self.b, shape))

    def moments(self) -> Moments:
        total = self.a + self.b
        return self.a / total, (self.a * self.b / (total + 1)) ** 0.5 / total

    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    def bind(self, spec: Spec) -> Self:
        spec.require_bounded(self, "use priors.Normal, or leave the prior out")
        return super().bind(spec)

    def init(self) -> BinaryCounts:
        none = jnp.zeros(self.spec.arms, jnp.int32)
        return BinaryCounts(none, none)

    def update(self, belief: BinaryCounts, arm: Array, reward: Array, rng: Rng) -> BinaryCounts:
        if self.spec.family == "bernoulli":
            success = reward > 0
        else:
            low, high = self.spec.reward_range
            success = rng.uniform() * (high - low) < reward - low
        won = success.astype(jnp.int32)
        return BinaryCounts(
            arms.add(belief.successes, arm, won), arms.add(belief.failures, arm, 1 - won)
        )

    def posterior(self, belief: BinaryCounts) -> tuple[Array, Array]:
        """Each arm's (a, b)."""
        return self.a + belief.successes.astype(float), self.b + belief.failures.astype(float)

    def scores(self, belief: BinaryCounts, rng: Rng) -> Array:
        return rng.logit_beta(*self.posterior(belief), smallest=jnp.minimum(self.a, self.b))

    def sample(self, belief: BinaryCounts, rng: Rng) -> Array:
        return self._from_logit(self.scores(belief, rng))

    def relative_sample(self, belief: BinaryCounts, rng: Rng) -> Array:
        low, high = self.spec.reward_range
        return (high - low) * jax.nn.sigmoid(self.scores(belief, rng))

    def quantile_scores(self, belief: BinaryCounts, tail: ArrayLike) -> Array:
        return quantiles.logit_beta(*self.posterior(belief), tail)

    def quantile(self, belief: BinaryCounts, tail: ArrayLike) -> Array:
        return self._from_logit(self.quantile_scores(belief, tail))

    def posterior_spread(self, belief: BinaryCounts) -> tuple[Array, Array]:
        a, b = self.posterior(belief)
        return jnp.log(a / b), jnp.sqrt(1 / a + 1 / b)

    def after(self, belief: BinaryCounts) -> Self:
        prior, belief = on_host((self, belief))
        return type(self)(prior.a + belief.successes, prior.b + belief.failures)

    def marginal(self) -> Any:
        return scipy.stats.beta(self.a, self.b)

    def _from_logit(self, logit: Array) -> Array:
        low, high = self.spec.reward_range
        return low + (high - low) * jax.nn.sigmoid(logit)
