"""Features with mean 0 and variance 1, whatever their units."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

_WARMUP = 16  # contexts; they give a standard deviation to within a fifth


class Standardiser(NamedTuple):
    """Learns the features' units from the first contexts, where the environment declares none.

    A linear model cannot follow units that move. So all features read as 0 until 16 contexts have
    fixed them, and one that was constant in those takes its scale from its first change.
    """

    mean: Array
    squares: Array  # of the deviations from the mean, by Welford's method
    factor: Array  # 1 / the standard deviation, or 0 while that is unknown
    seen: Array

    @classmethod
    def start(cls, dim: int) -> Self:
        none = jnp.zeros(dim)
        return cls(none, none, none, jnp.int32(0))

    def add(self, features: Array, *, centred: bool) -> "Standardiser":
        """After one more context: `[dim]`, or `[arms, dim]`. Unless `centred`, the mean is 0."""
        rows, early = jnp.atleast_2d(features), self.seen < _WARMUP
        count = jnp.minimum(self.seen + 1, _WARMUP)
        # From one of the rows, so that a constant's deviations are exactly 0.
        before = jnp.where((self.seen == 0) & centred, rows[0], self.mean)
        deviations = rows - before[None]
        step, square = centred * jnp.mean(deviations, 0), jnp.mean(deviations**2, 0)
        mean = jnp.where(early, before + step / count, before)
        rise = square - early * step**2 / count
        squares = self.squares + jnp.where(early | (self.squares == 0), rise, 0)
        known = (count == _WARMUP) & (squares > 0)
        factor = jnp.where(known, lax.rsqrt(squares / _WARMUP), 0)
        return Standardiser(mean, squares, factor, count)
