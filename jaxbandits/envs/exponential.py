"""Arms that pay a waiting time."""

import numpy as np
from jax import Array

from jaxbandits.core.spec import Spec
from jaxbandits.envs.stationary import StationaryBandit
from jaxbandits.numerics.random import Rng
from jaxbandits.priors import Distribution, Gamma


class Exponential(StationaryBandit):
    """Each arm pays an exponential draw with its mean.

    A `priors.Gamma` draws each arm's rate, 1 / mean, so that it is also the conjugate prior.
    """

    def validate(self) -> None:
        super().validate()
        self.require_means_within(0, np.inf)

    def spec(self) -> Spec:
        return Spec(self.size, "exponential")

    def draw_means(self, prior: Distribution, rng: Rng, shape: tuple[int, ...]) -> Array:
        draws = prior.draw(rng, shape)
        return 1 / draws if isinstance(prior, Gamma) else draws

    def reward(self, mean: Array, arm: Array, rng: Rng) -> Array:
        return mean * rng.exponential()
