"""Thompson sampling from a posterior over recent rewards."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxbandits import priors
from jaxbandits.core.fields import PyTree, Real, derived
from jaxbandits.core.random import Rng
from jaxbandits.core.spec import Feedback
from jaxbandits.policies.changing.memory import Discounting, Forgetful, Sliding
from jaxbandits.policies.thompson import Thompson
from jaxbandits.priors.beta import BinaryCounts


class ForgetfulThompson(Forgetful):
    """`Thompson`, with its fields, on what is remembered. The prior itself never fades."""

    prior: priors.Prior | None = None
    noise_std: Real = None
    rule: Thompson = derived()

    @property
    def binary(self) -> bool:
        return isinstance(self.rule.model, priors.Beta) or super().binary

    def validate(self) -> None:
        super().validate()
        self.require(
            "prior",
            lambda prior: isinstance(prior, priors.Beta | priors.Normal),
            "cannot forget: use priors.Beta or priors.Normal",
        )
        self.require_non_negative("noise_std")

    def prepare(self) -> Self:
        rule = Thompson(self.prior, self.noise_std).bind(self.spec)
        self.evolve(prior=rule.model).validate()  # the default follows the environment
        return super().prepare().evolve(prior=None, noise_std=None, rule=rule)

    def select(self, state: PyTree, context: PyTree, rng: Rng) -> Array:
        tally = self.recall(state)
        if not isinstance(self.rule.model, priors.Beta):
            return self.rule.select(tally, context, rng)
        won = tally.relative_total
        lost = tally.sizes - won
        return self.rule.select(
            BinaryCounts(jnp.maximum(won, 0), jnp.maximum(lost, 0)), context, rng
        )

    def update(self, state: PyTree, feedback: Feedback, rng: Rng) -> PyTree:
        model, reward = self.rule.model, feedback.reward
        if isinstance(model, priors.Beta):  # it rescales, and flips a coin for a fraction
            alone = model.update(model.init(), jnp.int32(0), reward, rng)
            reward = alone.successes[0].astype(float)
        return self.remember(state, feedback.action, reward)


class DiscountedThompson(ForgetfulThompson, Discounting):
    """Thompson sampling in which a reward that is k rewards old has weight discount^k.

    With a Beta prior it draws from Beta(a + S, b + F), for the weighted successes S and failures
    F (Raj and Kalyani 2017). A Normal prior takes the weighted count and sum in the same way.

    Attributes:
        discount: by default 1 - 1 / (4 sqrt(horizon)).
        prior, noise_std: as in `Thompson`.
    """


class SlidingWindowThompson(ForgetfulThompson, Sliding):
    """Thompson sampling from the posterior of the last `window` rewards (Trovò et al. 2020).

    Attributes:
        window: by default 4 sqrt(horizon ln horizon).
        prior, noise_std: as in `Thompson`.
    """
