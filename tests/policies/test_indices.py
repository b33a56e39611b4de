"""Each policy's scores after fixed feedback, against its formula in float64."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from multi_armed_references import DIVERGENCES
from scipy import optimize, special, stats

import jaxbandits as jb
from jaxbandits import envs, priors, theory
from jaxbandits import policies as P
from jaxbandits.numerics import arms

HORIZON, STEPS = 500, 48
STREAM = jb.Rng.from_key(jax.random.key(0))
RNG = np.random.default_rng(3)
ACTIONS = RNG.permutation(np.repeat([0, 1, 2], [6, 15, 27]))
PLAYED = np.eye(3)[ACTIONS]


@dataclasses.dataclass(frozen=True, eq=False)
class History:
    """An environment, and the rewards that `ACTIONS` earned in it."""

    env: jb.Environment
    rewards: np.ndarray
    weights: np.ndarray = dataclasses.field(default_factory=lambda: np.ones(STEPS))

    n = property(lambda h: h.weights @ PLAYED)
    t = property(lambda h: h.weights.sum())
    total = property(lambda h: (h.weights * h.rewards) @ PLAYED)
    mean = property(lambda h: h.total / h.n)
    squares = property(lambda h: (h.rewards - h.mean[ACTIONS]) ** 2 @ PLAYED)

    def weighted(self, weights):
        return dataclasses.replace(self, weights=weights.astype(float))


MEANS = np.array([0.4, 0.6, 0.5])
COINS = History(envs.Bernoulli(MEANS), RNG.binomial(1, MEANS[ACTIONS]))
NORMAL = History(envs.Gaussian(MEANS, 0.5), RNG.normal(MEANS[ACTIONS], 0.5))
COUNTS = History(envs.Poisson(MEANS), RNG.poisson(6 * MEANS[ACTIONS]))
WAITS = History(envs.Exponential(MEANS), RNG.exponential(MEANS[ACTIONS]))
STARS = History(envs.Categorical([1, 3, 5], np.full((3, 3), 1 / 3)), RNG.choice([1, 3, 5], STEPS))
AGES = np.arange(STEPS)[::-1]


@pytest.fixture
def scores_of(monkeypatch):
    """What a policy maximises, or samples by, after a history."""
    for name in ("argmax", "choose"):
        monkeypatch.setattr(arms, name, lambda scores, rng: scores)
    monkeypatch.setattr(P.selection.EpsilonArgmax, "sample", lambda rule, *_: rule.values)

    def scores(policy, env, rewards, contexts=None, context=None):
        policy, _ = jb.bind(policy, env, HORIZON)

        def learn(state, step):
            action, reward, seen = step
            note = policy.note(state, seen, action)
            return policy.update(state, jb.Feedback(action, reward, seen, note=note), STREAM), None

        def run(*steps):
            return policy.select(
                jax.lax.scan(learn, policy.init(STREAM), steps)[0], context, STREAM
            )

        return np.asarray(jax.jit(run)(ACTIONS, jnp.asarray(rewards, float), contexts), float)

    return scores


def assert_same_gaps(ours, expected, tolerance=2e-5):
    """Scores may differ by a constant."""
    size = np.max(abs(expected))
    assert np.ptp(expected) > 100 * tolerance * size
    np.testing.assert_allclose(ours - ours[0], expected - expected[0], atol=tolerance * size)


def ucb(h, c):
    return h.mean + c * np.sqrt(np.log(h.t) / h.n)


def tuned(h, width):
    bound = h.squares / h.n / width**2 + np.sqrt(2 * np.log(h.t) / h.n)
    return h.mean + width * np.sqrt(np.log(h.t) / h.n * np.minimum(0.25, bound))


def ucbv(h, width):
    energy = 1.2 * np.log(h.t)
    return h.mean + np.sqrt(2 * h.squares / h.n * energy / h.n) + 3 * width * energy / h.n


def moss(h, steps):
    return h.mean + np.sqrt(np.maximum(np.log(steps / (3 * h.n)), 0) / h.n)


def kl_ucb(h, family, c=0, top=1e3):
    def upper(mean, n):
        budget = (np.log(h.t) + c * np.log(np.log(h.t))) / n
        return optimize.brentq(lambda q: DIVERGENCES[family](mean, q) - budget, mean, top)

    return np.array(list(map(upper, h.mean, h.n)))


def imed(h, family):
    return -(h.n * DIVERGENCES[family](h.mean, h.mean.max()) + np.log(h.n))


def student(h, squares):
    """The posterior of the mean, under a prior that is flat in it and in the deviation."""
    return stats.t(h.n - 2, h.mean, np.sqrt(squares / (h.n * (h.n - 2))))


def knowledge_gradient_of_coins(h):
    a, b = 1 + h.total, 1 + h.n - h.total
    mean = a / (a + b)
    others = np.array([np.delete(mean, arm).max() for arm in range(3)])
    won, lost = (np.maximum(x / (a + b + 1), others) for x in (a + 1, a))
    return mean + (HORIZON - 1 - h.t) * (mean * won + (1 - mean) * lost - mean.max())


def knowledge_gradient_of_normals(h):
    others = np.array([np.delete(h.mean, arm).max() for arm in range(3)])
    move = np.sqrt(0.25 / h.n - 0.25 / (h.n + 1))
    z = (h.mean - others) / move
    best = others + move * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    return h.mean + (HORIZON - 1 - h.t) * (best - h.mean.max())


def gittins_of_coins(h):
    won = h.total.astype(int)
    return theory.gittins_table(priors.Beta(), 0.9, 30)[won, h.n.astype(int) - won]


def stepped(h, start, rate):
    values = np.full(3, float(start))
    for arm, reward in zip(ACTIONS, h.rewards, strict=True):
        values[arm] += rate * (reward - values[arm])
    return values


TAIL, WINDOW, FADING = 1 / (STEPS + 1), AGES < 30, 0.95**AGES
INDICES = [
    (P.Greedy(2, 3), NORMAL, lambda h: (6 + h.total) / (3 + h.n)),
    (P.EpsilonGreedy(), NORMAL, lambda h: h.mean),
    (P.Greedy(step_size=0.1), NORMAL, lambda h: stepped(h, h.rewards[0], 0.1)),
    (P.Greedy(step_size=0.1), STARS, lambda h: stepped(h, 1, 0.1)),
    (P.UCB1(), COINS, lambda h: ucb(h, np.sqrt(2))),
    (P.UCB1(), STARS, lambda h: ucb(h, 4 * np.sqrt(2))),
    (P.HoeffdingUCB(0.1), STARS, lambda h: h.mean + 4 * np.sqrt(np.log(10) / (2 * h.n))),
    (P.UCB1Tuned(), STARS, lambda h: tuned(h, 4)),
    (P.UCBV(), COINS, lambda h: ucbv(h, 1)),
    (P.UCBV(), STARS, lambda h: ucbv(h, 4)),
    (P.MOSS(), COINS, lambda h: moss(h, HORIZON)),
    (P.MOSS(anytime=True), NORMAL, lambda h: moss(h, h.t)),
    (P.GaussianUCB(3), NORMAL, lambda h: h.mean + 1.5 / np.sqrt(h.n)),
    (
        P.GaussianUCB(learn_noise=True),
        NORMAL,
        lambda h: h.mean + 2 * np.sqrt(h.squares / (h.n - 1) / h.n),
    ),
    (
        P.GaussianUCB(learn_noise=True),
        STARS,
        lambda h: h.mean + 2 * np.sqrt(np.maximum(h.squares, 2 * 4**2) / (h.n - 1) / h.n),
    ),
    (P.KLUCB(), COINS, lambda h: kl_ucb(h, "bernoulli", top=1 - 1e-12)),
    (P.KLUCB(3), NORMAL, lambda h: kl_ucb(h, "gaussian", 3)),
    (P.KLUCB(), COUNTS, lambda h: kl_ucb(h, "poisson")),
    (P.KLUCB(), WAITS, lambda h: kl_ucb(h, "exponential")),
    (P.IMED(), COINS, lambda h: imed(h, "bernoulli")),
    (P.IMED(), NORMAL, lambda h: imed(h, "gaussian")),
    (P.IMED(), COUNTS, lambda h: imed(h, "poisson")),
    (P.IMED(), WAITS, lambda h: imed(h, "exponential")),
    (
        P.BayesUCB(),
        COINS,
        lambda h: special.logit(stats.beta.isf(TAIL, 1 + h.total, 1 + h.n - h.total)),
    ),
    (
        P.BayesUCB(priors.Normal(1, 2), c=2),
        NORMAL,
        lambda h: stats.norm.isf(
            TAIL / np.log(HORIZON) ** 2,
            (h.total + 1 / 16) / (h.n + 1 / 16),
            0.5 / np.sqrt(h.n + 1 / 16),
        ),
    ),
    (P.BayesUCB(), COUNTS, lambda h: np.log(stats.gamma.isf(TAIL, 0.5 + h.total) / h.n)),
    (P.BayesUCB(quantile=0.9), WAITS, lambda h: np.log(stats.invgamma.isf(0.1, h.n) * h.total)),
    (P.BayesUCB(priors.NormalGamma()), NORMAL, lambda h: student(h, h.squares).isf(TAIL)),
    (P.BayesUCB(priors.NormalGamma(rate=0)), STARS, lambda h: student(h, h.squares).isf(TAIL)),
    (
        P.BayesUCB(priors.NormalGamma()),
        STARS,
        lambda h: student(h, np.maximum(h.squares, 2 * 4**2)).isf(TAIL),
    ),
    (P.KnowledgeGradient(), COINS, knowledge_gradient_of_coins),
    (P.KnowledgeGradient(), NORMAL, knowledge_gradient_of_normals),
    (P.Gittins(0.9, max_pulls=30), COINS, gittins_of_coins),
    # Garivier and Moulines's widths at xi = 1/2: B sqrt(xi ln / N), and twice that.
    (P.SlidingWindowUCB(30), STARS, lambda h: ucb(h.weighted(WINDOW), 4 * np.sqrt(0.5))),
    (P.DiscountedUCB(0.95), STARS, lambda h: ucb(h.weighted(FADING), 2 * 4 * np.sqrt(0.5))),
    (P.CusumUCB(), COINS, lambda h: ucb(h, np.sqrt(2))),
]


def name(value):
    if isinstance(value, History):
        return type(value.env).__name__
    return type(value).__name__ if isinstance(value, jb.Policy) else ""


@pytest.mark.parametrize(("policy", "history", "formula"), INDICES, ids=name)
def test_an_index_is_its_formula(policy, history, formula, scores_of):
    # Posterior quantiles are fitted functions.
    tolerance = 3e-4 if isinstance(policy, P.BayesUCB) else 2e-5
    assert_same_gaps(scores_of(policy, history.env, history.rewards), formula(history), tolerance)


def exp3(h, gamma=0.2):
    gains, odds = np.zeros(3), np.full(3, 1 / 3)
    for arm, reward in zip(ACTIONS, (h.rewards - 1) / 4, strict=True):
        gains[arm] += reward / odds[arm]
        odds = (1 - gamma) * special.softmax(gamma * gains / 3) + gamma / 3
    return odds


def tsallis(h, c=0.2):
    losses, odds = np.zeros(3), np.full(3, 1 / 3)
    for step, (arm, reward) in enumerate(zip(ACTIONS, (h.rewards - 1) / 4, strict=True), 2):
        losses[arm] += (1 - reward) / odds[arm]

        def weights(x, eta=c / np.sqrt(step)):  # noqa: B008
            return 4 / (eta * (losses - x)) ** 2

        least = losses.min()
        odds = weights(optimize.brentq(lambda x: weights(x).sum() - 1, least - 1e4, least - 1e-9))
    return odds


def gradient(h, rate):
    logits = np.zeros(3)
    for step in range(1, STEPS):
        advantage = h.rewards[step] - h.rewards[:step].mean()
        logits += rate * advantage * (PLAYED[step] - special.softmax(logits))
    return special.softmax(logits)


@pytest.mark.parametrize(
    ("policy", "formula"),
    [
        (P.Softmax(0.5), lambda h: special.softmax(h.mean / 0.5)),
        (P.Exp3(0.2), exp3),
        (P.TsallisINF(0.2), tsallis),
        (P.GradientBandit(0.1), lambda h: gradient(h, 0.1)),
        (P.GradientBandit(), lambda h: gradient(h, 0.1 / 4)),
    ],
    ids=name,
)
def test_probabilities_are_their_formula(policy, formula, scores_of):
    weights = scores_of(policy, STARS.env, STARS.rewards)
    np.testing.assert_allclose(weights / weights.sum(), formula(STARS), rtol=1e-4)


ROWS = RNG.normal([3, -200], [0.1, 50], (STEPS + 1, 2))
STANDARD = np.c_[(ROWS - ROWS.mean(0)) / ROWS.std(0) / np.sqrt(2), np.full(STEPS + 1, 3)]


def linear_bounds(x, y, alpha, ridge=1.0, weights=1.0):
    """For the last row of `x`, after the others."""
    bounds = []
    for own in PLAYED.T * weights:
        inverse = np.linalg.inv(ridge * np.eye(x.shape[1]) + x[:-1].T * own @ x[:-1])
        theta = inverse @ x[:-1].T @ (own * y)
        bounds.append(theta @ x[-1] + alpha * np.sqrt(x[-1] @ inverse @ x[-1]))
    return np.array(bounds)


def default_linucb(y, noise):
    jumps = [0] + [abs(y[step] - y[:step].mean()) for step in range(1, STEPS)]
    spreads = np.maximum(np.maximum.accumulate(jumps) / 2, noise)
    alpha = np.sqrt(np.log(HORIZON)) * spreads[-1]
    return linear_bounds(STANDARD, y - y[0], alpha, weights=(spreads / noise) ** 2)


@pytest.mark.parametrize(
    ("policy", "formula"),
    [
        (P.LinUCB(alpha=1, ridge=1), lambda y: linear_bounds(ROWS, y, 1)),
        (
            P.LinUCB(2, 5, intercept=True),
            lambda y: linear_bounds(np.c_[ROWS, np.ones(STEPS + 1)], y, 2, 5),
        ),
        (P.LinEpsilonGreedy(ridge=5), lambda y: linear_bounds(ROWS, y, 0, 5)),
        (P.LinUCB(2), lambda y: linear_bounds(STANDARD, y - y[0], 2)),
        (
            P.LinUCB(2, intercept=False),
            lambda y: linear_bounds(ROWS / np.sqrt(2 * np.mean(ROWS**2, 0)), y, 2),
        ),
        (P.LinUCB(), lambda y: default_linucb(y, 0.1)),
    ],
    ids=name,
)
def test_a_linear_score_is_its_formula(policy, formula, scores_of):
    env = envs.Linear(arms=3, noise_std=0.1, features=ROWS)
    ours = scores_of(policy, env, NORMAL.rewards, ROWS[:-1], jnp.asarray(ROWS[-1]))
    assert_same_gaps(ours, formula(NORMAL.rewards), 1e-4)
