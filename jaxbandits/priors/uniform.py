"""The uniform distribution."""

from jax import Array

from jaxbandits.components.fields import Real
from jaxbandits.numerics.moments import Moments
from jaxbandits.numerics.random import Rng
from jaxbandits.priors.base import Distribution


class Uniform(Distribution):
    """Uniform between `low` and `high`. It draws problems only; it is not conjugate."""

    low: Real = 0.0
    high: Real = 1.0

    def validate(self) -> None:
        self.require_finite("low", "high")
        self.require("high", lambda high: high >= self.low, f"must be at least low={self.low}")

    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        return self.low + (self.high - self.low) * rng.uniform(shape)

    def moments(self) -> Moments:
        return (self.low + self.high) / 2, (self.high - self.low) / 12**0.5

    def support(self) -> tuple[float, float]:
        return self.low, self.high
