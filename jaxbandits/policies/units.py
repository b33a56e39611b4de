"""The origin and the scale of the rewards, for defaults that must work in any units."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.components.fields import Real, Reals
from jaxbandits.core.spec import POSITIVE_FAMILIES, Spec


class RewardUnits(NamedTuple):
    """The declared range of the rewards or of their means; or else what the rewards have shown.

    Attributes:
        origin: the middle of that range, or else the first reward.
        reach: its width, or else the furthest that a reward has been from the mean of those before.
        mean, seen: the rewards' mean less `origin`, and their number; None with a range.
    """

    origin: Array
    reach: Array
    mean: Array | None
    seen: Array | None

    @classmethod
    def start(cls, spec: Spec, *, centred: bool = True) -> Self:
        """Unless `centred`, the origin stays at 0, which counts as the first reward."""
        bounds, zero = declared_bounds(spec), jnp.zeros(())
        if bounds is None:
            return cls(zero, zero, zero, zero + (not centred))
        low, high = jnp.asarray(bounds, float)
        return cls((low + high) / 2 if centred else zero, high - low, None, None)

    def add(self, reward: Array) -> "RewardUnits":
        if self.mean is None or self.seen is None:
            return self
        origin = jnp.where(self.seen == 0, reward, self.origin)
        # In float32 the count stops at 2^24, and the mean then follows the latest rewards.
        jump, count = (reward - origin) - self.mean, self.seen + 1
        reach = jnp.maximum(self.reach, abs(jump))
        return RewardUnits(origin, reach, self.mean + jump / count, count)


def usual_start(bounds: Reals, spec: Spec) -> Real:
    """What an untried action is taken to pay; None where only a reward could tell.

    It is the textbook's 0, brought within `bounds`; or else the mean that problems are drawn with.
    """
    if bounds is None:
        return 0.0 if spec.family in POSITIVE_FAMILIES else spec.prior_mean
    low, high = bounds
    return low * (low > 0) + high * (high < 0)


def declared_bounds(spec: Spec) -> Reals:
    return spec.mean_range if spec.reward_range is None else spec.reward_range


def in_units(amount: Array, unit: Array) -> Array:
    """`amount / unit`, and 0 while there is no unit, as all rewards so far are equal."""
    # The inner choice keeps gradients finite.
    return jnp.where(unit > 0, amount / jnp.where(unit > 0, unit, 1), 0)


def largest(values: Reals) -> Real:
    return values.max() if np.ndim(values) else values


def larger(first: Real, second: Real) -> Real:
    """On the host, unless one of them is traced."""
    return first * (first >= second) + second * (first < second)
