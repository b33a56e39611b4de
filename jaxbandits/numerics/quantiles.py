"""Quantiles of the Beta, Gamma and Student-t distributions, for any shapes, in float32.

All three come from one solver for u = logit(X) - ln(a / b), where X ~ Beta(a, b). That variable
keeps its precision at any count and in either tail, and its density is log-concave.
Each function takes `tail`, the probability above the quantile, strictly between 0 and 1.
"""

import math

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

from jaxbandits.numerics import arms, samplers

_TERMS = 8  # of the continued fraction
_MOST_STEPS = 60
_SETTLED = 0.02  # after a step this small, in standard deviations, the error is about its cube
_ASYMPTOTIC = 40  # from here on, times z^2 in the tails, the first guess needs no correction
_REACH = 6.5  # of the first guess, in z
_GAMMA_LIMIT = 1e9  # Beta(a, a times this) is a Gamma to within rounding


def normal(tail: ArrayLike) -> Array:
    """The standard normal's quantile."""
    return -ndtri(jnp.asarray(tail, float))


def logit_beta(a: Array, b: Array, tail: ArrayLike) -> Array:
    """ln(x / (1 - x)) at the quantile x of Beta(a, b)."""
    return jnp.log(a / b) + _centred(a, b, tail)


def log_gamma(a: Array, tail: ArrayLike) -> Array:
    """The log of the quantile of Gamma(a, 1)."""
    return jnp.log(a) + _centred(a, _GAMMA_LIMIT * (a + 10), tail)


def log_inverse_gamma(a: Array, tail: ArrayLike) -> Array:
    """The log of the quantile of 1 / Gamma(a, 1)."""
    return _centred(_GAMMA_LIMIT * (a + 10), a, tail) - jnp.log(a)


def student(df: Array, tail: ArrayLike) -> Array:
    """The quantile of Student's t."""
    return jnp.sqrt(df) * jnp.sinh(_centred(df / 2, df / 2, tail) / 2)


def _centred(a: Array, b: Array, tail: ArrayLike) -> Array:
    # Work in the smaller tail, as the upper one.
    tail = jnp.asarray(tail, float)
    lower = tail > 0.5
    tail = jnp.minimum(tail, 1 - tail)
    a, b = jnp.where(lower, b, a), jnp.where(lower, a, b)
    z, size = normal(tail), a * (b / (a + b))
    # The density of u is exp(-divergence(u)) times its peak.
    log_peak = jnp.log(size / (2 * math.pi)) / 2 + _stirling(a + b) - _stirling(a) - _stirling(b)
    log_tail = jnp.log(tail)
    unit = lax.rsqrt(jnp.maximum(size, 1))

    def refine(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        u, pending, count = carry
        step = jnp.where(pending, _halley_step(a, b, u, log_peak, log_tail), 0)
        return u + step, abs(step) > _SETTLED * unit + 1e-5 * abs(u), count + 1

    rough = (size < _ASYMPTOTIC * jnp.maximum(z * z, 1)) | (z > _REACH)
    start = _guess(a, b, z), rough, jnp.int32(0)
    u, *_ = lax.while_loop(lambda c: c[1].any() & (c[2] < _MOST_STEPS), refine, start)
    return jnp.where(lower, -u, u)


def _guess(a: Array, b: Array, z: Array) -> Array:
    """The difference of two log-Gamma quantiles, matched to the Cornish-Fisher expansion."""
    a, b, z = jnp.maximum(a, 1), jnp.maximum(b, 1), jnp.minimum(z, _REACH)
    p, q, variance = a / (a + b), b / (a + b), 1 / a + 1 / b
    first = samplers.log_gamma_ratio(z * jnp.sqrt(q), a)
    second = samplers.log_gamma_ratio(-z * jnp.sqrt(p), b)
    return first - second + variance * jnp.sqrt(variance) * p * q * z * (2 * z * z - 1) / 36


def _halley_step(a: Array, b: Array, u: Array, log_peak: Array, log_tail: Array) -> Array:
    """Towards the u at which the log of the upper tail is `log_tail`."""
    # With the smaller shape first, the divergence has no large terms that cancel.
    small, large, v = jnp.minimum(a, b), jnp.maximum(a, b), jnp.where(a <= b, u, -u)
    total, capped = a + b, jnp.minimum(v, 60)
    share = small / total
    ratio, growth = jnp.exp(capped), jnp.expm1(capped)
    divergence = total * (jnp.log1p(share * growth) + (v - capped)) - small * v
    scale = 1 / (1 + share * growth)
    x, y = share * ratio * scale, large / total * scale
    excess = share * large * growth * scale  # total x - small: the divergence's slope in v

    # The fraction converges for the tail that lies away from the centre.
    below = excess < y - x
    fraction = _fraction(
        jnp.where(below, small, large),
        jnp.where(below, large, small),
        jnp.where(below, x, y),
        jnp.where(below, -excess, excess),
    )
    # Stored: where the engine would cut this long chain of divisions, it runs a fifth slower.
    fraction, log_density = arms.once((fraction, log_peak - divergence))
    direct, density = below != (a <= b), jnp.exp(log_density)
    rest = jnp.maximum(1 - density / fraction, 1e-7)
    hazard = jnp.where(direct, fraction, density / rest)
    log_upper = jnp.log(jnp.where(direct, 1 / fraction, rest)) + jnp.where(direct, log_density, 0)
    newton = (log_upper - log_tail) / hazard
    bend = hazard - jnp.where(a <= b, excess, -excess)
    return newton / jnp.maximum(1 + newton * bend / 2, 0.25)


def _fraction(a: Array, b: Array, x: Array, shortfall: Array) -> Array:
    """The density of u over P(X < x), where `shortfall` is a - (a + b) x.

    The continued fraction of DiDonato and Morris (1992, algorithm 708), from its last term back.
    """
    later = jnp.zeros_like(x)
    inverse = 1 / (a + (2 * _TERMS + 1))
    for m in range(_TERMS, 0, -1):
        outer = (a + m) * inverse * (shortfall + 1 + m * (2 - x))
        inverse = 1 / (a + (2 * m - 1))
        inner = m * (b - m) * x * inverse
        numerator = (a + (m - 1)) * inverse * (a + b + (m - 1)) * x * inner
        later = numerator / (m + inner + outer + later)
    return a * inverse * (shortfall + 1) + later


def _stirling(x: Array) -> Array:
    """ln Gamma(x) less Stirling's formula, (x - 1/2) ln x - x + ln(2 pi) / 2."""
    small = x < 2
    inverse = 1 / jnp.where(small, x + 2, x)
    series = inverse * samplers.polynomial((1 / 12, -1 / 360, 1 / 1260, -1 / 2400), inverse**2)
    x = jnp.minimum(x, 2)
    shift = (x + 0.5) * jnp.log((x + 2) / x) + jnp.log((x + 2) / (x + 1)) - 2
    return series + jnp.where(small, shift, 0)
