"""Confidence intervals for shares, quantiles and tails, where Student's t covers too rarely."""

from typing import Any

import numpy as np
from scipy import special

from jaxbandits.components.errors import RefusalError

Interval = tuple[Any, Any]

_FEW = 3  # events, up to which Wilson's near bound is too tight
_LEAST_IN_TAIL = 8  # trials; with fewer, no upper bound that they suggest is reliable
_THRESHOLDS = 33


def side(level: float) -> float:
    """The chance of missing on each side."""
    if not 0 < level < 1:
        raise RefusalError(f"level={level!r} must be between 0 and 1, such as 0.95.")
    return (1 - level) / 2


def of_share(rate: Any, trials: int, level: float) -> Interval:
    """Wilson's interval, but with the exact bound near 0 or 1, where it would cover only 84%."""
    z = -special.ndtri(side(level))

    def lower(rate: np.ndarray) -> np.ndarray:
        count = rate * trials
        half = z * np.sqrt(count * (1 - rate) + z**2 / 4)
        exact = special.betaincinv(count, trials - count + 1, side(level))
        wilson = (count + z**2 / 2 - half) / (trials + z**2)
        return np.where(count < 0.5, 0, np.where(count < _FEW + 0.5, exact, wilson))

    return lower(np.asarray(rate)), 1 - lower(1 - np.asarray(rate))


def quantile_ranks(shares: Any, trials: int, level: float) -> tuple[Any, Any, Any]:
    """Of the quantiles and of their lower and upper bounds. The smallest trial has rank 1."""
    from scipy import stats  # slow to import

    low, high = (stats.binom.ppf(p, trials, shares) for p in (side(level), 1 - side(level)))
    return np.ceil(shares * trials - 1e-9).astype(int), low.astype(int), high.astype(int) + 1


def of_rare_mean(values: np.ndarray, trials: int, level: float, unseen: Any) -> Interval:
    """For the mean of a cost that is mostly 0: Fay and Feuer's (1997) gamma interval.

    The last axis of `values` may leave out zeros. The upper bound allows for one more trial, which
    costs `unseen`.
    """
    total, squares = values.sum(-1), (values**2).sum(-1)
    variance = np.maximum(squares - total**2 / trials, 0) * trials / max(trials - 1, 1)
    low = _gamma_quantile(total, variance, side(level))
    high = _gamma_quantile(total + unseen, variance + unseen**2, 1 - side(level))
    return low / trials, high / trials


def of_tail_mean(values: np.ndarray, tail: float, level: float) -> Interval:
    """For the mean of the highest `tail` of the last axis.

    That is the least over c of c + E max(value - c, 0) / tail (Rockafellar and Uryasev 2000),
    reached at the quantile. So any c gives an upper bound, and the lower bound must hold for every
    c that the quantile may be: between two humps, they lie far apart.
    """
    trials, ordered = values.shape[-1], np.sort(values)

    def bounds_at(rank: int) -> np.ndarray:
        threshold = ordered[..., rank - 1]
        excess = (ordered[..., rank - 1 :] - threshold[..., None]) / tail
        # Regret's tail is heavy: a sample that falls short has missed worse than its own worst.
        return threshold + np.array(of_rare_mean(excess, trials, level, 2 * excess[..., -1]))

    middle, first, last = quantile_ranks(np.float64(1 - tail), trials, level)
    ranks = np.linspace(first, last, _THRESHOLDS).round().clip(1, trials).astype(int)
    low = np.min([bounds_at(rank)[0] for rank in np.unique(ranks)], 0)
    enough = tail * trials >= _LEAST_IN_TAIL
    return low, np.where(enough, bounds_at(max(middle, 1))[1], np.inf)


def _gamma_quantile(mean: np.ndarray, variance: np.ndarray, share: float) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        quantile = special.gammaincinv(mean**2 / variance, share) * variance / mean
    return np.where(variance > 0, quantile, mean)
