"""Arms that pay a fraction."""

from jax import Array

from jaxbandits.components.fields import Reals
from jaxbandits.core.spec import Spec
from jaxbandits.envs.stationary import StationaryBandit
from jaxbandits.numerics import arms
from jaxbandits.numerics.random import Rng


class Beta(StationaryBandit):
    """An arm with mean m pays Beta(concentration m, concentration (1 - m)).

    Its variance is a Bernoulli arm's over concentration + 1. `concentration` may be one an arm.
    """

    concentration: Reals = 2.0

    def validate(self) -> None:
        super().validate()
        self.require_means_within(0, 1)
        self.require_positive("concentration")
        self.require_per_arm("concentration")

    def spec(self) -> Spec:
        return Spec(self.size, "beta", reward_range=(0, 1))

    def reward(self, mean: Array, arm: Array, rng: Rng) -> Array:
        weight = arms.take(self.concentration, arm)
        return rng.beta(weight * mean, weight * (1 - mean))
