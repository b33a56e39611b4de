"""Indices built on the Kullback-Leibler divergence of the rewards' family."""

from typing import Any, NamedTuple, Self, cast

import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.core import arms, divergences
from jaxbandits.core.fields import PyTree, Real, Reals
from jaxbandits.core.policy import Policy
from jaxbandits.core.random import Rng
from jaxbandits.core.spec import POSITIVE_FAMILIES, Feedback
from jaxbandits.core.tally import Tally
from jaxbandits.policies.extended import Extended
from jaxbandits.policies.index import ArmStats, IndexPolicy
from jaxbandits.policies.ucb import assumed_noise

_FAMILIES = ("bernoulli", "gaussian", *POSITIVE_FAMILIES)


class DivergencePolicy(Policy):
    """Subclasses declare the two fields below.

    Attributes:
        family: "bernoulli", "gaussian", "poisson" or "exponential". By default the environment's,
            and for other bounded rewards Bernoulli's, on rewards rescaled to [0, 1].
        noise_std: for the Gaussian divergence; by default the declared noise.
    """

    family = noise_std = cast(Any, None)

    def validate(self) -> None:
        self.require("family", lambda name: name in _FAMILIES, f"must be one of {_FAMILIES}")
        self.require_positive("noise_std")

    def prepare(self) -> Self:
        spec, family = self.spec, self.family
        if family is None and spec.family in _FAMILIES:
            family = spec.family
        elif family is None:
            spec.require_bounded(self, 'name a divergence, such as family="gaussian"')
            family = "bernoulli"
        if family == "gaussian":
            return self.evolve(family=family, noise_std=assumed_noise(self, "give noise_std"))
        self.require("noise_std", lambda _: False, 'applies to family="gaussian" only')
        if family == "bernoulli":
            spec.require_bounded(self, "leave family out")
        elif spec.family not in POSITIVE_FAMILIES:
            self.require(
                "family",
                lambda _: spec.reward_range is not None and spec.reward_range[0] >= 0,
                "needs rewards that are never negative: leave it out",
            )
        return self.evolve(family=family)

    def rescaled(self, relative_mean: Array, mean: Array) -> Array:
        """A mean on the divergence's own scale."""
        if self.family == "gaussian":
            return relative_mean
        if self.family != "bernoulli":
            return jnp.maximum(mean, 0)
        low, high = self.spec.reward_range
        return jnp.clip(relative_mean / (high - low), 0, 1)


class KLUCB(DivergencePolicy, IndexPolicy):
    """The largest mean q with N KL(Q, q) <= ln t + c ln ln t (Garivier and Cappe 2011).

    The paper's proof takes c = 3, and its experiments c = 0. See `DivergencePolicy` for the rest.
    """

    c: Real = 0.0
    family: str | None = None
    noise_std: Reals = None

    def validate(self) -> None:
        super().validate()
        self.require_non_negative("c")

    def index(self, stats: ArmStats) -> Array:
        means, log_t = self.rescaled(stats.relative_mean, stats.mean), jnp.log(stats.t)
        total = log_t + self.c * jnp.log(jnp.maximum(log_t, 1))
        if self.family == "gaussian":
            return means + self.noise_std * jnp.sqrt(2 * total) * lax.rsqrt(stats.count)
        upper = getattr(divergences, f"{self.family}_upper")
        return upper(means, total / stats.count)


class Terms(NamedTuple):
    means: Array
    entropies: Array
    log_counts: Array


class IMED(DivergencePolicy):
    """The arm with the smallest N KL(Q, max Q) + ln N (Honda and Takemura 2015).

    This is the form for a one-parameter family; the paper's is the same for Bernoulli rewards, and
    for other bounded ones uses each arm's whole sample. See `DivergencePolicy` for the fields.
    """

    family: str | None = None
    noise_std: Reals = None

    def init(self, rng: Rng) -> Extended:
        # Only the played arm's terms change in a step, so they are kept.
        zeros = jnp.zeros(self.spec.arms)
        return Extended(Tally.empty(self.spec), Terms(zeros, zeros, zeros))

    def select(self, state: Extended, context: PyTree, rng: Rng) -> Array:
        tally, (means, entropies, log_counts) = state
        best = jnp.max(means)  # an untried arm's is false, but then no index is used
        if self.family == "gaussian":
            divergence = jnp.where(means < best, (best - means) ** 2 * (0.5 / self.noise_std**2), 0)
        else:
            divergence = divergences.divergence(str(self.family), means, entropies, best)
        index = tally.sizes * divergence + log_counts
        return arms.argmax(jnp.where(tally.counts == 0, jnp.inf, -index), rng)

    def update(self, state: Extended, feedback: Feedback, rng: Rng) -> Extended:
        arm = feedback.action
        tally = state.inner.add(arm, feedback.reward, self.spec)
        count, total = (arms.take(x, arm) for x in (tally.sizes, tally.relative_total))
        mean = self.rescaled(total / count, tally.origin + total / count)
        old = state.extra
        entropies = old.entropies
        if self.family != "gaussian":
            entropy = divergences.cross_entropy(str(self.family), mean, mean)
            entropies = arms.put(entropies, arm, entropy)
        log_counts = arms.put(old.log_counts, arm, jnp.log(count))
        return Extended(tally, Terms(arms.put(old.means, arm, mean), entropies, log_counts))
