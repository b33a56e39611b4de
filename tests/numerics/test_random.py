"""The generator against known answers, the samplers against SciPy, and independence."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxbandits as jb
from jaxbandits.numerics import arms, samplers
from jaxbandits.numerics.threefry import threefry

RNG = jb.Rng.from_key(jax.random.key(7))
DRAWS = 400_000


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [  # Random123's answers for 13 rounds
        ((0, 0), (0, 0), (0x9D1C5EC6, 0x8BD50731)),
        ((0xFFFFFFFF,) * 2, (0xFFFFFFFF,) * 2, (0xFD36D048, 0x2D17272C)),
        ((0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344), (0xBA3E4725, 0xF27D669E)),
    ],
)
def test_threefry_known_answers(counter, key, expected):
    words = threefry(tuple(map(np.uint32, key)), tuple(map(np.uint32, counter)))
    assert tuple(map(int, words)) == expected


def test_a_trials_key_is_jaxs_fold_in():
    ours = jb.Rng.for_trial((jnp.uint32(0), jnp.uint32(42)), jnp.uint32(17))
    theirs = jax.random.key_data(jax.random.fold_in(jax.random.key(42), 17))
    assert list(map(int, ours.words)) == theirs.tolist()


def test_uniforms_exclude_the_ends_and_resolve_rare_events():
    low, next_up, high = map(float, samplers.uniform(np.array([0, 2, 2**32 - 1], np.uint32)))
    assert 0 < low < next_up < 1e-9
    assert 1 - 1e-7 < high < 1


def test_integers_are_the_exact_upper_half_of_the_product():
    rng = np.random.default_rng(0)
    words = np.append(rng.integers(2**32, size=9999, dtype=np.uint32), np.uint32(2**32 - 1))
    counts = np.geomspace(1, 2**31 - 1, len(words)).astype(np.uint32)
    exact = words.astype(np.uint64) * counts >> 32
    np.testing.assert_array_equal(jax.jit(samplers.integer)(words, counts), exact)


def test_normal_pair_is_box_muller_out_to_its_reach():
    words = np.random.default_rng(0).integers(2**32, size=(2, 100_000), dtype=np.uint32)
    words[0, :1000] = np.arange(1000)
    first, second = map(np.asarray, jax.jit(samplers.normal_pair)(*words))
    radius = np.sqrt(-2 * np.log(((words[0] >> 1) + 0.5) / 2**31))
    angle = (words[1] | 1).view(np.int32) * np.pi / 2**32
    np.testing.assert_allclose(first, radius * np.sin(angle), atol=2e-5)
    np.testing.assert_allclose(abs(second), radius * np.cos(angle), atol=2e-5)
    assert radius.max() > 6.6


@pytest.mark.parametrize(("reach", "tolerance"), [(5, 5e-4), (6.67, 0.03)])
def test_gamma_quantiles_match_scipy_in_float32(reach, tolerance):
    shapes = np.concatenate([np.linspace(1, 12, 111), np.geomspace(12, 1e8, 60)]).astype(np.float32)
    z, shape = np.meshgrid(np.linspace(-reach, reach, 401, dtype=np.float32), shapes)
    ratio = np.asarray(jax.jit(samplers.log_gamma_ratio)(z, shape), float)
    z, shape = z.astype(float), shape.astype(float)
    gamma = shape * np.exp(ratio)
    # SciPy's lower tail loses accuracy for huge shapes, where Wilson and Hilferty's form is exact.
    cube_root = (np.expm1(ratio / 3) + 1 / (9 * shape)) * 3 * np.sqrt(shape)
    lower, upper = special.gammainc(shape, gamma), special.gammaincc(shape, gamma)
    true_z = np.where(z < 0, special.ndtri(lower), -special.ndtri(upper))
    assert np.abs(np.where(shape > 1e5, cube_root, true_z) - z).max() < tolerance


def full(value):
    return jnp.full(DRAWS, value, float)


@pytest.mark.parametrize(
    ("draw", "cdf"),
    [
        (lambda: RNG.uniform(DRAWS), stats.uniform.cdf),
        (lambda: RNG.normal(DRAWS + 1), stats.norm.cdf),
        (lambda: RNG.exponential(DRAWS), stats.expon.cdf),
        (lambda: RNG.gamma(full(1)), stats.gamma(1).cdf),
        (lambda: RNG.gamma(full(3.7)), stats.gamma(3.7).cdf),
        (lambda: RNG.log_gamma(full(0.01)), stats.loggamma(0.01).cdf),
        (lambda: RNG.beta(full(2), full(5)), stats.beta(2, 5).cdf),
        (lambda: RNG.beta(full(0.3), full(4)), stats.beta(0.3, 4).cdf),
        (lambda: RNG.beta(full(100), full(1e6)), stats.beta(100, 1e6).cdf),
        (
            lambda: RNG.dirichlet(jnp.tile(jnp.array([0.5, 1, 2]), (DRAWS, 1)))[:, 0],
            stats.beta(0.5, 3).cdf,
        ),
    ],
)
def test_samplers_match_scipy_tails_included(draw, cdf):
    shares = cdf(np.asarray(jax.jit(draw)(), float))
    edges = np.array([0, 1e-4, 1e-3, 1e-2, *np.linspace(0.05, 0.95, 19), 0.99, 0.999, 0.9999, 1])
    counts = np.histogram(shares, edges)[0]
    assert stats.chisquare(counts, np.diff(edges) * len(shares)).pvalue > 1e-4


def assert_independent(first, second):
    """On a 16 x 16 table of ranks, which sees more than a correlation does."""
    bins = [
        stats.rankdata(np.ravel(x), "ordinal") * 16 // (np.size(x) + 1) for x in (first, second)
    ]
    assert stats.chi2_contingency(np.histogram2d(*bins, 16)[0]).pvalue > 1e-4


def test_independence_across_seeds_trials_steps_and_arms():
    def draw(seed, trial, step):
        return jb.Rng.for_trial((jnp.uint32(0), seed), trial).at(step).normal(6)

    grid = np.mgrid[:16, :64, :64].astype(np.uint32)
    draws = np.asarray(jax.jit(jax.vmap(draw))(*grid.reshape(3, -1))).reshape(16, 64, 64, 6)
    for axis in range(4):
        moved = np.moveaxis(draws, axis, 0)
        assert_independent(moved[::2], moved[1::2])
    assert_independent(draws[..., :3], draws[..., 3:])  # the two halves of each pair
    assert_independent(draws[1:, :-1], draws[:-1, 1:])  # (seed + 1, trial) and (seed, trial + 1)


def test_independence_across_kinds_forks_and_folds():
    @jax.jit
    def draw():
        forks = [RNG.fork(1).uniform(DRAWS // 8), RNG.fold(1).uniform(DRAWS // 8)]
        kinds = [
            RNG.integer(2**30, DRAWS // 8),
            RNG.normal(DRAWS // 8),
            RNG.exponential(DRAWS // 8),
        ]
        return RNG.uniform(DRAWS // 8), forks + kinds

    base, others = draw()
    for other in others:
        assert_independent(base, other)


def over_steps(function, count=60_000):
    return np.asarray(jax.jit(jax.vmap(lambda step: function(RNG.at(step))))(jnp.arange(count)))


@pytest.mark.parametrize("size", [1, 5, 33, 700])
def test_argmax_is_uniform_over_exact_ties_only(size):
    tied = np.unique(np.random.default_rng(size).integers(size, size=9))
    scores = np.full(size, np.nextafter(np.float32(1), np.float32(0)))
    scores[tied] = 1
    counts = np.bincount(
        over_steps(lambda rng: arms.argmax(jnp.asarray(scores), rng)), minlength=size
    )
    assert counts[tied].sum() == counts.sum()
    assert size == 1 or stats.chisquare(counts[tied]).pvalue > 1e-4


@pytest.mark.parametrize("size", [4, 600])
def test_choose_follows_the_weights_and_never_takes_a_zero(size):
    weights = np.random.default_rng(0).uniform(0.5, 2, size) * (np.arange(size) % 2 == 0)
    counts = np.bincount(
        over_steps(lambda rng: arms.choose(jnp.asarray(weights), rng)), minlength=size
    )
    assert counts[1::2].sum() == 0
    assert stats.chisquare(counts[::2], weights[::2] / weights.sum() * counts.sum()).pvalue > 1e-4


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.parametrize("pick", [arms.argmax, arms.choose])
def test_a_nan_gives_no_arm(pick, size):
    assert jax.jit(pick)(jnp.ones(size).at[1].set(jnp.nan), RNG) == size
