"""Bounds, Gittins indices and the Bayes-optimal policy, against published and plain answers."""

import functools
import itertools

import jax
import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import jaxbandits as jb
from jaxbandits import envs, policies, priors, theory
from support import assert_mean, standard_error

pytestmark = pytest.mark.optimised


def plain_gittins(a, b, discount, depth):
    """The break-even retirement rate, over the whole triangle of states."""

    def advantage(rate):
        value = np.maximum((a + np.arange(depth + 1)) / (a + b + depth) - rate, 0) / (1 - discount)
        for n in reversed(range(depth)):
            p = (a + np.arange(n + 1)) / (a + b + n)
            going = p - rate + discount * (p * value[1:] + (1 - p) * value[:-1])
            value = np.maximum(going, 0)
        return going[0]

    return optimize.brentq(advantage, 0, 1, xtol=1e-9)


def plain_action_values(a, b, horizon):
    """A function from (successes, failures) to each arm's optimal value, by recursion."""

    @functools.cache
    def values(wins, losses):
        if sum(wins) + sum(losses) == horizon:
            return [0.0]
        found = []
        for k, one in enumerate(np.eye(len(a), dtype=int)):
            p = (a[k] + wins[k]) / (a[k] + b[k] + wins[k] + losses[k])
            won, lost = values(tuple(wins + one), losses), values(wins, tuple(losses + one))
            found.append(p * (1 + max(won)) + (1 - p) * max(lost))
        return found

    return values


@pytest.mark.parametrize(
    ("a", "b", "discount", "published"),
    [
        (1, 1, 0.9, 0.7029),
        (2, 1, 0.9, 0.8001),
        (3, 1, 0.9, 0.8452),
        (1, 2, 0.9, 0.5001),
        (2, 2, 0.9, 0.6346),
        (1, 3, 0.9, 0.3796),
        (3, 2, 0.8, 0.6714),
    ],
)
def test_published_beta_gittins_indices(a, b, discount, published):
    assert theory.gittins_index(priors.Beta(a, b), discount) == pytest.approx(published, abs=1e-4)
    table = theory.gittins_table(priors.Beta(1, 1), discount, 4)
    assert table[a - 1, b - 1] == pytest.approx(published, abs=1e-4)


def test_published_normal_gittins_indices_and_their_scaling():
    counts, published = np.array([1, 2, 3, 5]), np.array([0.9956, 0.6343, 0.4781, 0.3281])
    found = theory.gittins_index(priors.Normal(0, counts**-0.5), 0.95)
    np.testing.assert_allclose(found, published, atol=1e-3)
    scaled = theory.gittins_index(priors.Normal(7, 3 * counts**-0.5), 0.95, noise_std=3)
    np.testing.assert_allclose(scaled, 7 + 3 * found)
    flat = theory.gittins_table(priors.Normal(0, np.inf), 0.95, 5)
    assert flat[0] == np.inf
    np.testing.assert_allclose(flat[counts], found, atol=1e-4)


def test_normal_gittins_index_against_a_plain_grid():
    discount, x = 0.7, np.linspace(-6, 6, 12_001)  # the mean less the retirement rate
    value = np.maximum(x, 0) / (1 - discount)
    for n in range(40, 0, -1):
        kernel = stats.norm.pdf(x[::1], scale=(n * (n + 1)) ** -0.5)[2000:-2000]
        padded = np.pad(value, 4000, "reflect", reflect_type="odd")
        going = x + discount * np.convolve(padded, kernel / kernel.sum(), "valid")
        value = np.maximum(going, 0)
    found = theory.gittins_index(priors.Normal(0, 1), discount)
    assert found == pytest.approx(-np.interp(0, going, x), abs=5e-5)


def test_gittins_index_at_its_edges():
    # Without noise one reward reveals the mean: rate = discount / (1 - discount) E(mean - rate)+.
    exact = optimize.brentq(lambda r: r - 9 * (stats.norm.pdf(r) - r * stats.norm.sf(r)), 0, 5)
    assert theory.gittins_index(priors.Normal(), 0.9, 0) == pytest.approx(exact, abs=1e-4)
    assert theory.gittins_index(priors.Beta(2, 3), 0) == pytest.approx(0.4)
    assert theory.gittins_index(priors.Normal(2, 3), 0) == pytest.approx(2)
    rare = theory.gittins_index(priors.Beta(1, 1e5), 0.9)
    assert rare == pytest.approx(plain_gittins(1, 1e5, 0.9, 300), rel=1e-3)


@pytest.mark.parametrize(
    ("a", "b", "discount", "pulls"),
    [
        (1, 1, 0.99, 500),
        (0.1, 0.3, 0.8, 100),
        (2, 300, 0.9, 100),
        (1, 1, 0, 20),
        pytest.param(1, 1, 0.996, 200, marks=pytest.mark.slow),
    ],
)
def test_the_beta_table_is_full_and_right_to_1e_4(a, b, discount, pulls):
    table = theory.gittins_table(priors.Beta(a, b), discount, pulls)
    counts = np.arange(pulls + 1)
    np.testing.assert_array_equal(np.isfinite(table), counts + counts[:, None] <= pulls)
    assert not (np.diff(table, axis=0) <= 0).any()
    assert not (np.diff(table, axis=1) >= 0).any()
    for wins, losses in [(0, 0), (0, pulls), (pulls, 0), (pulls // 2, pulls // 2), (3, pulls // 3)]:
        expected = plain_gittins(a + wins, b + losses, discount, int(8 / (1 - discount)))
        assert table[wins, losses] == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("horizon", "value"), [(2, 13 / 12), (3, 5 / 3), (10, 6.0217857143), (60, 38.562343246635564)]
)
def test_published_bayes_optimal_values(horizon, value):
    found = theory.bayes_optimal_value(priors.Beta(1, 1), arms=2, horizon=horizon)
    assert found == pytest.approx(value, abs=1e-10)


@pytest.mark.parametrize(
    ("a", "b", "horizon"),
    [([1] * 3, [1] * 3, 6), ([2, 0.5, 2], [1, 3, 1], 5), ([2] * 5, [3] * 5, 3), ([2], [1], 4)],
)
def test_the_table_holds_the_optimal_arms_of_every_state(a, b, horizon):
    count, values = len(a), plain_action_values(a, b, horizon)
    table = theory.bayes_optimal_policy(priors.Beta(a, b), arms=count, horizon=horizon)
    best = max(values((0,) * count, (0,) * count))
    prior = priors.Beta(a[0], b[0]) if len(set(a)) == 1 else priors.Beta(a, b)
    assert table.value == pytest.approx(best)
    assert theory.bayes_optimal_value(prior, arms=count, horizon=horizon) == pytest.approx(best)

    states = itertools.product(range(horizon), repeat=2 * count)
    wins, losses = np.hsplit(np.array([s for s in states if sum(s) < horizon]), 2)
    expected = np.array([values(tuple(w), tuple(f)) for w, f in zip(wins, losses, strict=True)])
    found = jax.jit(jax.vmap(table.optimal_arms))(wins, losses)
    np.testing.assert_array_equal(found, expected >= expected.max(1, keepdims=True) - 1e-10)


def test_the_simulated_optimum_earns_its_value():
    prior = priors.Beta([1, 2, 1], [1, 2, 3])
    env, value = (
        envs.Bernoulli(prior, arms=3),
        theory.bayes_optimal_value(prior, arms=3, horizon=20),
    )
    result = jb.simulate(policies.BayesOptimal(prior), env, horizon=20, trials=400_000)
    assert_mean(result.final_reward, value)


@pytest.mark.slow
def test_no_policy_beats_the_optimum():
    rivals = [
        *(policies.Thompson(), policies.BayesUCB(), policies.KLUCB(), policies.IMED()),
        *(policies.Gittins(0.9), policies.Gittins(0.97), policies.KnowledgeGradient()),
        *(policies.IDS(samples=32), policies.Greedy(0.5, 2), policies.UCB1(0.3), policies.MOSS()),
    ]
    run = functools.partial(
        jb.simulate, env=envs.Bernoulli(priors.Beta(1, 1), arms=2), horizon=60, trials=50_000
    )
    optimum = run(policies.BayesOptimal()).final_regret
    assert_mean(optimum, 60 * 2 / 3 - 38.562343246635564)
    for rival in rivals:
        excess = run(rival).final_regret - optimum
        assert excess.mean() > -3 * standard_error(excess), rival


@pytest.mark.parametrize(("arms", "horizon"), [(2, 10**9), (3, 1000), (10, 100), (1000, 1000)])
def test_a_program_too_large_is_refused_with_its_size(arms, horizon):
    with pytest.raises(ValueError, match=r"GB.*states.*horizon="):
        theory.bayes_optimal_value(priors.Beta(), arms=arms, horizon=horizon)
    with pytest.raises(ValueError, match=r"GB.*states.*horizon="):
        jb.bind(policies.BayesOptimal(), envs.Bernoulli(priors.Beta(), arms=arms), horizon)


def divergence(first, second):
    def term(x):
        return first.pdf(x) * (first.logpdf(x) - second.logpdf(x))

    return integrate.quad(term, *first.support())[0]


@pytest.mark.parametrize(
    ("env", "constant"),
    [
        (envs.Bernoulli([0.9, 0.8]), 2.252100),
        (envs.Bernoulli([0.5] + [0.4] * 9), 44.697147),
        (envs.Bernoulli([1, 0.5, 0]), 0),
        (envs.Bernoulli([0.5, 0.5, 0]), 0.5 / np.log(2)),
        (envs.Gaussian([0, 1, 0.5], [1, 5, 2]), 2 * 1 / 1 + 2 * 4 / 0.5),
        (envs.Gaussian([0, 1], 0), 0),
        (envs.Poisson([1, 3, 0]), 2 / special.kl_div(1, 3) + 1),
        (envs.Exponential([1, 3]), 2 / (np.log(3) + 1 / 3 - 1)),
        (envs.Beta([0.4, 0.6], 5), 0.2 / divergence(stats.beta(2, 3), stats.beta(3, 2))),
        (envs.StudentT([0, 1], 3, 2), 1 / divergence(stats.t(3, 0, 2), stats.t(3, 1, 2))),
        (envs.Categorical([0, 10], [[0.1, 0.9], [0.2, 0.8]]), 22.52100),
        # The constant arm must move 0.4 of its mass to the top value.
        (envs.Categorical([0, 0.5, 1], [[0.3, 0, 0.7], [0, 1, 0]]), -0.2 / np.log(0.6)),
    ],
    ids=repr,
)
def test_lai_robbins(env, constant):
    assert theory.lai_robbins(env) == pytest.approx(constant, rel=1e-6)
    np.testing.assert_allclose(theory.lai_robbins_bound(env)([1, np.e]), [0, constant], rtol=1e-6)


def test_bounds_by_hand():
    env, steps = envs.Bernoulli([0.9, 0.8, 0.4]), np.array([1, 1200])
    expected = 8 * (10 + 2) * np.log(steps) + (1 + np.pi**2 / 3) * 0.6
    np.testing.assert_allclose(theory.ucb1_bound(env)(steps), expected)
    np.testing.assert_allclose(theory.ucb1_bound(envs.Gaussian([9, 8, 4], 5))(steps), 10 * expected)
    np.testing.assert_allclose(theory.epsilon_floor(env, 0.1)(steps), 0.02 * steps)
    np.testing.assert_allclose(theory.minimax_bound(env)(steps), [1 / 20, 3])
    assert theory.minimax_bound(envs.Gaussian([0, 1], 3))(81) == pytest.approx(1)
    drawn = theory.epsilon_floor(envs.Bernoulli(priors.Beta(), arms=3), 0.5)
    assert drawn(8) == pytest.approx(1, rel=2e-3)


def test_simulated_regret_lies_within_the_bounds():
    env, sizes = envs.scenario("auer_2"), {"horizon": 5000, "trials": 1024}
    ucb = jb.simulate(policies.UCB1(), env, **sizes).mean_regret
    assert (ucb <= theory.ucb1_bound(env)(ucb.step)).all()
    greedy = jb.simulate(policies.EpsilonGreedy(0.5), env, **sizes).final_regret.mean()
    assert 1 <= greedy / theory.epsilon_floor(env, 0.5)(5000) < 1.05


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.gittins_index(priors.Beta(), 1), "discount=1"),
        (lambda: theory.gittins_index(priors.Gamma(), 0.9), "prior=Gamma"),
        (lambda: theory.gittins_index(priors.Normal(), 0.9, -1), "noise_std=-1"),
        (lambda: theory.gittins_index(priors.Beta(jb.Sweep([1, 2])), 0.9), "sweep"),
        (lambda: theory.gittins_table(priors.Beta(), 0.9, 10**7), "GB.*pulls=10,000,000"),
        (lambda: theory.bayes_optimal_value(priors.Normal(), arms=2, horizon=3), "priors.Beta"),
        (lambda: theory.bayes_optimal_value(priors.Beta([1, 2]), arms=3, horizon=3), "3 arms"),
        (lambda: theory.bayes_optimal_value(priors.Beta(), arms=2, horizon=0), "horizon=0"),
        (lambda: theory.lai_robbins(envs.scenario("sutton_barto")), "fix the means"),
        (lambda: theory.lai_robbins(envs.RewardTable([[0, 1]])), "unchanging"),
        (lambda: theory.ucb1_bound(envs.Poisson([1, 2])), "bounded or Gaussian"),
        (lambda: theory.epsilon_floor(envs.Poisson([1, 2]), 2), "epsilon=2"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
