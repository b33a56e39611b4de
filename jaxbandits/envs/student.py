"""Arms with heavy-tailed noise."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.components.fields import Real, Reals
from jaxbandits.core.spec import Spec
from jaxbandits.envs.gaussian import AdditiveNoise
from jaxbandits.numerics import arms
from jaxbandits.numerics.random import Rng
from jaxbandits.priors.normal_gamma import student_draw


class StudentT(AdditiveNoise):
    """Each arm pays its mean plus `scale` times Student's t with `df` degrees of freedom.

    It declares the noise's standard deviation, scale sqrt(df / (df - 2)), if `df` is above 2. The
    noise is not sub-Gaussian, so no usual confidence bound holds. `scale` may be one an arm.
    """

    df: Real = 3.0
    scale: Reals = 1.0

    def validate(self) -> None:
        super().validate()
        self.require_finite("df")
        self.require("df", lambda df: df > 1, "must be above 1, or the rewards have no mean")
        self.require_non_negative("scale")
        self.require_per_arm("scale")

    def spec(self) -> Spec:
        if isinstance(self.df, jax.core.Tracer) or self.df <= 2:
            return self.declare("student", None)
        return self.declare("student", self.scale * (self.df / (self.df - 2)) ** 0.5)

    def noise(self, arm: Array, rng: Rng) -> Array:
        return arms.take(self.scale, arm) * student_draw(jnp.asarray(self.df), rng)
