"""Maps from random words to distributions. None loops or rejects, so a tile moves in step."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

# From scripts/fit_gamma.py: F0 to F3, in rising powers of u / 4.
# fmt: off
_GAMMA_QUANTILE = (
    (0.00000000e+00, 4.00000000e+00, -2.66539911e+00, 1.77558840e+00, -9.69448423e-01,
     2.66136449e-01, 3.60374310e-01, -5.84496292e-01, 8.02863152e-02, 3.54897489e-01,
     -1.12787621e-01, -1.06339998e-01, 2.66388383e-02, 1.62899450e-02, -2.68647233e-03),
    (-3.32606140e-01, 5.54324344e-01, -6.05561147e-01, 4.39849556e-01, 4.96218636e-02,
     -6.30561134e-01, 4.73690883e-01, 3.54934619e-01, -5.12425827e-01, -7.87640884e-02,
     2.23388917e-01, -6.21755896e-03, -2.88601165e-02),
    (-3.78008798e-02, 5.74159247e-02, 2.24776171e-02, -1.41870592e-01, 7.81005967e-02,
     9.38325963e-02, -7.20301922e-02, -8.09647033e-03, 8.35715284e-03),
    (3.73208675e-03, -8.27032447e-03, 2.31487499e-03),
)
# fmt: on
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(6))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(7))


def polynomial(coefficients: Sequence[Any], x: Array) -> Array:
    """Horner's rule, for coefficients in rising powers."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def uniform(word: Array) -> Array:
    """Uniform on (0, 1), ends excluded, in steps of 2^-31 near 0 so that rare events are fair."""
    value = ((jnp.asarray(word) >> 1).astype(jnp.int32).astype(float) + 0.5) * 2.0**-31
    top = 1 - float(jnp.finfo(value.dtype).epsneg)
    return jnp.where(value < top, value, top)


def integer(word: Array, count: Array) -> Array:
    """The upper half of `word * count`. JAX 0.10 cannot shard `lax.mulhi`, so this uses halves."""
    high, low = word >> 16, word & 0xFFFF
    middle = high * (count & 0xFFFF) + (low * (count & 0xFFFF) >> 16)
    carried = low * (count >> 16) + (middle & 0xFFFF)
    return (high * (count >> 16) + (middle >> 16) + (carried >> 16)).astype(jnp.int32)


def normal_pair(first: Array, second: Array) -> tuple[Array, Array]:
    """Two independent standard normals by Box and Muller's transform. They reach 6.66."""
    radius = lax.optimization_barrier(jnp.sqrt(-2 * jnp.log(uniform(first))))
    # Half a turn keeps the series short; the word's spare bit chooses the other half.
    angle = lax.bitcast_convert_type(second | 1, jnp.int32).astype(float) * (math.pi * 2.0**-32)
    square = angle * angle
    side = jnp.where(second & 1 == 1, radius, -radius)
    return radius * angle * polynomial(_SINE, square), side * polynomial(_COSINE, square)


def log_gamma_ratio(z: Array, shape: Array) -> Array:
    """log(G / shape), for the Gamma(shape >= 1) quantile G at the probability of a normal's `z`.

    A fit to Temme's form, sum over j of shape^-j F_j(z / sqrt(shape)). Its error in z is under
    5e-4 for |z| <= 5, and under 0.03 out to the normals' reach.
    """
    root = lax.rsqrt(shape)
    u = z * root * 0.25
    return polynomial([polynomial(row, u) for row in _GAMMA_QUANTILE], root * root)
