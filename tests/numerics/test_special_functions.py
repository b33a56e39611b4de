"""Divergences, their inverses and posterior quantiles, in float32, against float64 SciPy."""

import jax
import numpy as np
import pytest
from scipy import special, stats

from jaxbandits.numerics import divergences, quantiles
from jaxbandits.policies.adversarial import tsallis_weights

pytestmark = pytest.mark.optimised

KL = {
    "bernoulli": lambda p, q: special.kl_div(p, q) + special.kl_div(1 - p, 1 - q),
    "poisson": special.kl_div,
    "exponential": lambda p, q: special.kl_div(q, p) / q,
}
RATES = np.geomspace(1e-7, 0.5, 30)
MEANS = {
    "bernoulli": np.r_[0, RATES, 1 - RATES, 1],
    "poisson": np.r_[0, np.geomspace(1e-7, 1e4, 40)],
    "exponential": np.geomspace(1e-7, 1e4, 20),
}
SHAPES = np.float32([0.05, 0.5, 1, 1.5, 2, 3, 10, 39, 41, 85, 400, 1500, 1e4, 1e6]).astype(float)
TAILS = [0.999, 0.75, 0.5, 0.3, 0.05, 1e-3, 1e-6, 1e-9, 1e-14]


def grid(*axes):
    return [x.astype(np.float32).astype(float) for x in np.meshgrid(*axes)]


@pytest.mark.parametrize("family", KL)
def test_the_kl_index_is_right_to_1e_5_of_its_size(family):
    p, budget = grid(MEANS[family], np.geomspace(1e-9, 30, 40))
    low, high = p, np.full_like(p, 1 if family == "bernoulli" else 1e20)
    for _ in range(160):
        middle = (low + high) / 2
        inside = KL[family](p, middle) <= budget
        low, high = np.where(inside, middle, low), np.where(inside, high, middle)
    upper = jax.jit(getattr(divergences, f"{family}_upper"))
    np.testing.assert_allclose(upper(p, budget), low, rtol=1e-5)
    np.testing.assert_array_equal(upper(p, 0 * budget), p)


def test_published_kl_indices():
    found = jax.jit(divergences.bernoulli_upper)(*np.array([[0.1, 0.5, 0.9], [0.2, 0.2, 0.4]]))
    np.testing.assert_allclose(found, [0.378391, 0.787088, 0.999285], atol=1e-6)


@pytest.mark.parametrize("family", KL)
def test_divergences_keep_their_precision_between_close_means(family):
    means = np.r_[MEANS[family], 0.3, 0.3003, 0.315, 0.317, 1e-5, 1.001e-5, 1.06e-5]
    p, q = np.sort(grid(means, means), 0)
    with np.errstate(all="ignore"):
        expected = KL[family](p, q)
    entropy = jax.jit(divergences.cross_entropy, static_argnums=0)(family, p, p)
    found = jax.jit(divergences.divergence, static_argnums=0)(family, p, entropy, q)
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-15)


@pytest.mark.parametrize("tail", TAILS)
def test_beta_quantiles(tail):
    a, b = grid(SHAPES, SHAPES)
    expected = np.log(special.betainccinv(a, b, tail) / special.betaincinv(b, a, tail))
    found = jax.jit(quantiles.logit_beta)(a, b, tail)
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-5)
    in_deviations = (found - expected) / np.sqrt(1 / a + 1 / b)
    assert np.abs(in_deviations).max() < 1e-3


@pytest.mark.parametrize("tail", TAILS)
def test_gamma_and_student_quantiles(tail):
    shapes = SHAPES[1:]
    gamma, inverse, student = all_quantiles(shapes, tail)
    np.testing.assert_allclose(gamma, np.log(special.gammainccinv(shapes, tail)), atol=1e-4)
    np.testing.assert_allclose(inverse, -np.log(special.gammaincinv(shapes, tail)), atol=1e-4)
    np.testing.assert_allclose(student, stats.t.isf(tail, 2 * shapes), rtol=2e-4, atol=1e-4)


@jax.jit
def all_quantiles(shapes, tail):
    gammas = quantiles.log_gamma(shapes, tail), quantiles.log_inverse_gamma(shapes, tail)
    return *gammas, quantiles.student(2 * shapes, tail)


@pytest.mark.parametrize("arms", [2, 1000])
def test_tsallis_weights_solve_their_equation(arms):
    behind = np.geomspace(1e-3, 1e4, 30)[:, None] * np.r_[0, np.linspace(1, 1.2, arms - 1)]
    low, high = np.ones((30, 1)), np.full((30, 1), np.sqrt(arms))
    for _ in range(50):
        middle = (low + high) / 2
        heavy = ((behind + middle) ** -2).sum(1, keepdims=True) > 1
        low, high = np.where(heavy, middle, low), np.where(heavy, high, middle)
    found = jax.jit(jax.vmap(tsallis_weights))(behind)
    np.testing.assert_allclose(found, (behind + low) ** -2, rtol=1e-4)
