"""The base of policies that keep a conjugate posterior for each arm."""

from typing import Self

import jax.numpy as jnp
import numpy as np

from jaxbandits import priors
from jaxbandits.components.errors import RefusalError
from jaxbandits.components.fields import PyTree, abstract, derived
from jaxbandits.core.spec import POSITIVE_FAMILIES, Feedback, Spec
from jaxbandits.numerics.random import Rng
from jaxbandits.policies.base import RulePolicy
from jaxbandits.policies.extended import Extended


class BayesianPolicy(RulePolicy):
    """Keeps a conjugate posterior for each arm. Subclasses declare the two fields below.

    Attributes:
        prior: by default Beta(1, 1) for bounded rewards, Jeffreys's Gamma prior for Poisson and
            exponential ones, and otherwise the flat Normal prior.
        noise_std: the noise that a Normal prior assumes, in place of the declared one.
    """

    prior = abstract()
    noise_std = abstract()
    model: priors.Prior = derived()  # the prior, bound to the environment

    def validate(self) -> None:
        self.require(
            "prior",
            lambda prior: isinstance(prior, priors.Prior),
            "is not a conjugate prior: give one such as priors.Beta(1, 1) or priors.Normal(0, 1)",
        )
        self.require_non_negative("noise_std")

    def prepare(self) -> Self:
        spec = self.spec
        if self.noise_std is not None:
            spec = spec.evolve(noise_std=self.noise_std)
        prior = default_prior(spec) if self.prior is None else self.prior
        self.require(
            "noise_std",
            lambda _: prior.takes_noise,
            f"has no meaning for {prior}: leave it out, or use priors.Normal",
        )
        return self.evolve(prior=prior, model=prior.bind(spec))

    def require_model(self, *kinds: type[priors.Prior]) -> None:
        """Refuse a prepared policy whose prior, given or default, is of another class."""
        if not isinstance(self.model, kinds):
            names = " or ".join(f"priors.{kind.__name__}" for kind in kinds)
            raise RefusalError(
                f"{type(self).__name__}: prior={self.model} does not suit: use {names}."
            )

    def posterior(self, state: PyTree) -> priors.Prior:
        """One trial's posterior, such as that of a `rollout`'s `policy_state`, as a prior."""
        return self.model.after(self.belief(state))

    def belief(self, state: PyTree) -> PyTree:
        """The part of the state that `self.model` reads."""
        return state.inner if isinstance(state, Extended) else state

    def init(self, rng: Rng) -> PyTree:
        return self.model.init()

    def update(self, state: PyTree, feedback: Feedback, rng: Rng) -> PyTree:
        return self.model.update(state, feedback.action, feedback.reward, rng)


class TimedBayesianPolicy(BayesianPolicy):
    """It keeps the number of rewards seen as its state's `extra`."""

    def init(self, rng: Rng) -> Extended:
        return Extended(super().init(rng), jnp.int32(0))

    def update(self, state: Extended, feedback: Feedback, rng: Rng) -> Extended:
        return Extended(super().update(state.inner, feedback, rng), state.extra + 1)


def default_prior(spec: Spec) -> priors.Prior:
    if spec.family in POSITIVE_FAMILIES and spec.noise_std is None:
        return priors.Gamma(0.5 if spec.family == "poisson" else 0.0, 0.0)
    # Flat, because Normal(0, 1) locks on to a wrong arm when the means are 5 and 6.
    return priors.Normal(0.0, np.inf) if spec.reward_range is None else priors.Beta(1.0, 1.0)
