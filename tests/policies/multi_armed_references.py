"""Plain float64 NumPy versions of the multi-armed policies, written from their formulas.

Each is a function of a `Run` that returns scores, `[trials, arms]`, of which the highest is played.
"""

import collections

import numpy as np
from scipy import special, stats

from jaxbandits import envs, priors, theory
from support import random_argmax

DIVERGENCES = {
    "bernoulli": lambda p, q: special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q),
    "gaussian": lambda p, q: (p - q) ** 2 / (2 * 0.5**2),
    "poisson": special.kl_div,
    "exponential": lambda p, q: p / q - 1 - np.log(p / q),
}


class Run:
    """The feedback that has arrived. A policy may add attributes, and set `note` as it acts."""

    def __init__(self, trials, arms):
        self.count, self.total, self.squares = np.zeros((3, trials, arms))
        self.t, self.rng, self.note = 0, np.random.default_rng(1), None
        self.last = None  # the newest feedback: (one-hot action, reward, note)

    @property
    def mean(self):
        return self.total / self.count

    @property
    def variance(self):
        return np.maximum(self.squares / self.count - self.mean**2, 0)

    def keep(self, name, start):
        return vars(self).setdefault(name, start() if name not in vars(self) else None)

    def draw(self, probabilities):
        self.note = probabilities
        return np.log(probabilities) + self.rng.gumbel(size=probabilities.shape)


def rewards(env, action, rng):
    if isinstance(env, envs.Categorical):
        passed = rng.uniform(size=(len(action), 1)) > env.probabilities.cumsum(1)[action]
        return env.values[passed.sum(1)]
    mean = env.means[action]
    return {
        envs.Bernoulli: lambda: rng.binomial(1, mean),
        envs.Gaussian: lambda: rng.normal(mean, env.noise_std),
        envs.Poisson: lambda: rng.poisson(mean),
        envs.Exponential: lambda: rng.exponential(mean),
        envs.Beta: lambda: rng.beta(env.concentration * mean, env.concentration * (1 - mean)),
    }[type(env)]()


def regrets(policy, env, *, horizon, trials, delay=0):
    means = env.probabilities @ env.values if isinstance(env, envs.Categorical) else env.means
    run, queue, regret = Run(trials, len(means)), collections.deque(), 0
    for _ in range(horizon):
        with np.errstate(all="ignore"):
            action = random_argmax(policy(run), run.rng)
        regret += means.max() - means[action]
        queue.append((np.eye(len(means))[action], rewards(env, action, run.rng)[:, None], run.note))
        if len(queue) > delay:
            played, reward, _ = run.last = queue.popleft()
            run.count, run.total = run.count + played, run.total + played * reward
            run.squares, run.t = run.squares + played * reward**2, run.t + 1
    return regret


def decaying(epsilon):
    def scores(r):
        explores = r.rng.uniform(size=(len(r.count), 1)) < epsilon(r.t)
        return np.where(explores, 0, np.nan_to_num(r.mean))

    return scores


def softmax(temperature):
    return lambda r: r.draw(special.softmax(np.nan_to_num(r.mean) / temperature, 1))


def explore_then_commit(rounds):
    def scores(r):
        early = r.keep("early", lambda: r.rng.uniform(0, 1e-9, r.count.shape))
        if r.last:
            early += r.last[0] * r.last[1] * (r.count <= rounds)
        return np.where(r.count.min(1, keepdims=True) < rounds, -r.count, early)

    return scores


def gradient(step_size, baseline, momentum=0):
    def scores(r):
        logits, velocity = r.keep("logits", lambda: np.zeros((2, *r.count.shape)))
        if r.last:
            played, reward, odds = r.last
            earlier = (r.total.sum(1, keepdims=True) - reward) / (r.t - 1) if r.t > 1 else reward
            velocity[:] = momentum * velocity + (reward - baseline * earlier) * (played - odds)
            logits += step_size * velocity
        return r.draw(special.softmax(logits, 1))

    return scores


def by_index(bonus, first=1):
    return lambda r: np.where(r.count < first, 1e9 - r.count, r.mean + bonus(r))


def kl_ucb(family, c=0):
    def bonus(r):
        budget = np.log(r.t) + c * np.log(max(np.log(r.t), 1))
        low, high = r.mean, np.ones_like(r.mean) if family == "bernoulli" else 20 + 1e3 * r.mean
        for _ in range(24):
            middle = (low + high) / 2
            inside = r.count * DIVERGENCES[family](r.mean, middle) <= budget
            low, high = np.where(inside, middle, low), np.where(inside, high, middle)
        return low - r.mean

    return by_index(bonus)


def imed(family):
    def scores(r):
        divergence = DIVERGENCES[family](r.mean, r.mean.max(1, keepdims=True))
        index = np.nan_to_num(r.count * divergence + np.log(r.count))
        return np.where(r.count == 0, np.inf, -index)

    return scores


def improper_first(values):
    return np.where(np.isfinite(values), values, np.inf)


def sample(posterior, r, size=()):
    """Draws, which are infinite where the posterior is improper."""
    distribution = posterior(r)
    proper = np.isfinite(distribution.support()[0] + 0.0) | (distribution.support()[0] < 0)
    proper &= np.isfinite(distribution.kwds.get("scale", 1))
    args = [np.where(proper, x, 1) for x in distribution.args]
    kwds = {key: np.where(proper, x, 1) for key, x in distribution.kwds.items()}
    draws = distribution.dist.rvs(*args, **kwds, size=(*size, *r.count.shape), random_state=r.rng)
    return np.where(proper, draws, np.inf)


def thompson(posterior):
    return lambda r: sample(posterior, r)


def bayes_ucb(posterior, tail):
    return lambda r: improper_first(posterior(r).isf(tail(r.t)))


def normal_gamma(mean, count, shape, rate):
    def posterior(r):
        weight, alpha = count + r.count, shape + r.count / 2
        centre = (count * mean + r.total) / weight
        beta = rate + (r.squares + count * mean**2 - weight * centre**2) / 2
        return stats.t(2 * alpha, centre, np.sqrt(beta / (alpha * weight)))

    return posterior


def dirichlet_draw(concentration, values):
    def scores(r):
        seen = r.keep("seen", lambda: np.zeros((*r.count.shape, len(values))))
        if r.last:
            seen += r.last[0][..., None] * (r.last[1] == values)[:, None]
        weights = r.rng.gamma(concentration + seen)
        return weights @ values / weights.sum(2)

    return scores


def top_two(posterior, beta):
    def scores(r):
        distribution, leader = posterior(r), sample(posterior, r).argmax(1)
        action, rows = leader.copy(), np.flatnonzero(r.rng.uniform(size=len(leader)) > beta)
        for size in 4 ** np.arange(1, 8):  # the paper's loop, in growing batches
            args = [x[rows] for x in distribution.args]
            draws = distribution.dist.rvs(*args, size=(size, len(rows), 3), random_state=r.rng)
            winners = draws.argmax(2)
            action[rows] = winners[(winners != leader[rows]).argmax(0), np.arange(len(rows))]
            rows = rows[action[rows] == leader[rows]]
        return np.eye(3)[action]

    return scores


def bootstrap(replicates):
    def scores(r):
        a, b = r.keep("shapes", lambda: np.ones((2, *r.count.shape, replicates)))
        if r.last:
            kept = r.last[0][..., None] * r.rng.integers(2, size=a.shape)
            a += kept * r.last[1][..., None]
            b += kept * (1 - r.last[1][..., None])
        chosen = r.rng.integers(replicates, size=(*r.count.shape, 1))
        return np.take_along_axis(a / (a + b), chosen, 2)[..., 0]

    return scores


def ensemble(models):  # from Normal(0, 1), at noise 0.5
    def scores(r):
        means = r.keep("models", lambda: r.rng.normal(size=(models, *r.count.shape)))
        if r.last:
            target = r.last[1] + 0.5 * r.rng.normal(size=means.shape)
            means += r.last[0] * (target - means) / (r.count + 0.25)
        return means[r.rng.integers(models, size=len(r.count)), np.arange(len(r.count))]

    return scores


def gittins(prior, discount):
    def scores(r):
        table = theory.gittins_table(prior, discount, 60, 0.5)
        if isinstance(prior, priors.Beta):
            return table[r.total.astype(int), (r.count - r.total).astype(int)]
        return r.total / (r.count + 0.25) + table[r.count.astype(int)]

    return scores


def knowledge_gradient(posterior, future):
    def scores(r):
        distribution = posterior(r)
        mean = distribution.mean()
        others = np.stack([np.delete(mean, arm, 1).max(1) for arm in range(3)], 1)
        if distribution.dist.name == "beta":
            a, b = distribution.args
            won, lost = (a + 1) / (a + b + 1), a / (a + b + 1)
            after = mean * np.maximum(won, others) + (1 - mean) * np.maximum(lost, others)
        else:
            move = np.sqrt(distribution.var() - 0.25 / (r.count + 1.25))
            z = (mean - others) / move
            after = others + move * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
        return (mean + future(r.t) * (after - mean.max(1, keepdims=True))).round(9)

    return scores


def ids(posterior, samples):
    shares = np.linspace(0, 1, 21)[:, None]
    pairs = [(0, 1), (0, 2), (1, 2)]
    mixtures = np.vstack([shares * np.eye(3)[i] + (1 - shares) * np.eye(3)[j] for i, j in pairs])

    def scores(r):
        draws = sample(posterior, r, (samples,))
        best, mean = draws == draws.max(2, keepdims=True), draws.mean(0)
        regret = draws.max(2).mean(0)[:, None] - mean
        given = np.einsum("stb,sta->tba", best, draws - mean) / best.sum(0).clip(1)[..., None]
        gain = np.einsum("tb,tba->ta", best.mean(0), given**2)
        ratio = (regret @ mixtures.T) ** 2 / (gain @ mixtures.T + 1e-20)
        return r.draw(mixtures[ratio.argmin(1)])

    return scores


def exp3(gamma):
    def scores(r):
        weights = r.keep("weights", lambda: np.ones_like(r.count))
        if r.last:
            played, reward, odds = r.last
            weights *= np.exp(gamma * played * reward / odds / 3)
        return r.draw((1 - gamma) * weights / weights.sum(1, keepdims=True) + gamma / 3)

    return scores


def tsallis(c, reduced):
    def scores(r):
        losses = r.keep("losses", lambda: np.zeros_like(r.count))
        if r.last:
            played, reward, odds = r.last
            baseline = reduced * 0.5 * (odds >= c**2 / r.t)
            losses += played * (1 - reward - baseline) / odds + baseline
        eta = c / np.sqrt(r.t + 1)
        x = losses.min(1, keepdims=True) - 2 / eta
        for _ in range(12):
            weights = 4 / (eta * (losses - x)) ** 2
            x -= (weights.sum(1, keepdims=True) - 1) / (eta * (weights**1.5).sum(1, keepdims=True))
        return r.draw(weights)

    return scores
