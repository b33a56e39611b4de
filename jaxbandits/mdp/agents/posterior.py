"""The conjugate posterior over MDPs that the Bayesian agents share."""

from typing import Any, Self, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits import priors
from jaxbandits.core.fields import PyTree, Real, Reals, derived
from jaxbandits.core.random import Rng
from jaxbandits.mdp.agents.planning import Experience, ModelAgent
from jaxbandits.policies.units import larger

_VAGUE = 10  # noise levels in the default prior's standard deviation, where no range is declared


class BayesianAgent(ModelAgent):
    """A Dirichlet posterior on each row of transitions, and a conjugate one on each mean reward.

    Subclasses declare the fields below. One posterior serves all steps of an episode.

    Attributes:
        transition_prior: the Dirichlet concentration of each next state, by default 1 / states: one
            number, a table `[states, actions, next states]`, or a `priors.Dirichlet`. In a layered
            MDP the next states are those of the next layer.
        reward_prior: on each pair's mean reward. By default Beta(1, 1) for Bernoulli rewards, and
            otherwise a Normal at the middle of the range with half of it as its standard
            deviation; with no range, at the mean that rewards are drawn with, and as wide as 10
            noise_std or 3 of their standard deviations, whichever is more.
        noise_std: the reward noise that a Normal prior assumes; by default the declared noise, or
            half the range.
    """

    transition_prior = reward_prior = noise_std = cast(Any, None)
    concentration: Reals = derived()
    reward_model: priors.Prior = derived()  # the prior, bound to the pairs
    origin: Real = derived()  # plans count rewards from here,
    unit: Real = derived()  # in units of this

    def validate(self) -> None:
        super().validate()
        self.require(
            "transition_prior",
            lambda p: isinstance(p, priors.Dirichlet) or not isinstance(p, priors.Distribution),
            "must be a concentration, or a priors.Dirichlet",
        )
        if not isinstance(self.transition_prior, priors.Dirichlet):
            self.require_positive("transition_prior")
        self.require(
            "reward_prior",
            lambda prior: isinstance(prior, priors.Prior),
            "is not a conjugate prior: give one such as priors.Normal(0, 1) or priors.Beta(1, 1)",
        )
        if isinstance(self.reward_prior, priors.Normal):
            self.reward_prior.require_finite("std")
        self.require_non_negative("noise_std")

    def require_normal_or_beta(self) -> None:
        self.require(
            "reward_prior",
            lambda prior: isinstance(prior, priors.Normal | priors.Beta),
            "must be a priors.Normal or a priors.Beta",
        )

    def prepare(self) -> Self:
        spec, pairs = self.spec, self.pairs
        concentration = getattr(self.transition_prior, "concentration", self.transition_prior)
        shape = (spec.states, spec.arms, spec.width)
        self.require(
            "transition_prior",
            lambda _: np.shape(concentration) in ((), shape),
            f"must be one number, or have shape {shape}",
        )
        if self.noise_std is not None:
            pairs = pairs.evolve(noise_std=self.noise_std)
        prior = self.reward_prior or self.default_reward_prior(pairs.noise_std)
        self.require(
            "noise_std",
            lambda _: isinstance(prior, priors.Normal),
            f"has no meaning for {prior}: leave it out, or use priors.Normal",
        )
        if isinstance(prior, priors.Normal) and pairs.noise_std is None:
            self.require_range("a noise_std")
            pairs = pairs.evolve(noise_std=self.span / 2)
        origin, unit = self._scale(prior)
        return (
            super()
            .prepare()
            .evolve(
                transition_prior=None,
                reward_prior=None,
                concentration=1 / spec.width if concentration is None else concentration,
                reward_model=prior.bind(pairs),
                origin=origin,
                unit=unit,
            )
        )

    def default_reward_prior(self, noise_std: Real) -> priors.Prior:
        spec = self.spec
        if spec.family == "bernoulli" and self.noise_std is None:
            return priors.Beta(1.0, 1.0)
        if spec.mean_range is None and spec.prior_mean is not None and noise_std is not None:
            return priors.Normal(spec.prior_mean, larger(_VAGUE * noise_std, 3 * spec.prior_std))
        self.require_range("a reward_prior")
        return priors.Normal(self.low + self.span / 2, self.span / 2)

    def _scale(self, prior: priors.Prior) -> tuple[Real, Real]:
        if self.spec.mean_range is not None:
            return self.low, self.span
        if isinstance(prior, priors.Normal):
            return np.mean(prior.mean), np.mean(prior.std)
        spec = self.spec
        return (0.0, 1.0) if spec.prior_mean is None else (spec.prior_mean, spec.prior_std)

    def first_belief(self) -> PyTree:
        return self.reward_model.init()

    def next_belief(self, belief: PyTree, pair: Array, reward: Array, rng: Rng) -> PyTree:
        return self.reward_model.update(belief, pair, reward, rng)

    def concentrations(self, experience: Experience) -> Array:
        return self.concentration + experience.transitions.astype(float)

    def sample_transitions(self, experience: Experience, rng: Rng) -> Array:
        return rng.dirichlet(self.concentrations(experience), smallest=self.concentration)

    def sample_rewards(self, experience: Experience, rng: Rng) -> Array:
        rewards = self.reward_model.sample(experience.rewards, rng.fork("rewards"))
        return self.by_pair((rewards - self.origin) / self.unit)

    def reward_moments(self, experience: Experience) -> tuple[Array, Array]:
        """The posterior mean and standard deviation of each mean reward, on the plans' scale."""
        prior, belief = self.reward_model, experience.rewards
        if isinstance(prior, priors.Normal):
            (mean, std), level = prior.posterior(belief), belief.origin
        else:
            assert isinstance(prior, priors.Beta)
            (a, b), (level, high) = prior.posterior(belief), self.spec.reward_range
            mean = (high - level) * a / (a + b)
            std = (high - level) * jnp.sqrt(a * b / (a + b + 1)) / (a + b)
        return self.by_pair(mean + (level - self.origin)) / self.unit, self.by_pair(std) / self.unit
