"""Gittins indices (Gittins 1979), on the scale of one reward.

An arm's index is the constant reward a step for which one would just give the arm up for good. It
is right to 1e-4: for a Normal prior, of the larger of the noise and the prior's standard deviation.
Of that, cutting the look-ahead short lowers it by at most 2e-5, or 4e-5 of the noise.
"""

import functools
from typing import Any

import numpy as np

from jaxbandits import priors
from jaxbandits.components.errors import RefusalError
from jaxbandits.components.fields import stored
from jaxbandits.system.memory import require_memory
from jaxbandits.theory import retirement
from jaxbandits.theory.arguments import require_one

LARGEST_DISCOUNT = 0.9999
LARGEST_TABLE_DISCOUNT = 0.9995  # for a Beta prior, whose work grows as (1 - discount)^-1.5

_LEAST_WEIGHT = 1e-12  # stands in for no noise


def gittins_index(prior: priors.Prior, discount: float, noise_std: Any = 1.0) -> Any:
    """The index of an arm with this Beta or Normal prior; an array, for parameters that are.

    >>> round(gittins_index(priors.Beta(1, 1), 0.9), 4)
    0.7029
    """
    discount, noise_std = _checked(prior, discount, noise_std, LARGEST_DISCOUNT)
    if isinstance(prior, priors.Beta):
        index = np.vectorize(retirement.beta_index, [float])(prior.a, prior.b, discount)
    else:
        assert isinstance(prior, priors.Normal)
        bonus = np.vectorize(lambda std, noise: _normal(std, noise, discount, 0)[0], [float])
        index = prior.mean + bonus(prior.std, noise_std)
    return index if np.ndim(index) else float(index)


def gittins_table(
    prior: priors.Prior, discount: float, pulls: int = 500, noise_std: float = 1.0
) -> np.ndarray:
    """The indices of one arm's posteriors, up to `pulls` rewards. The array is read-only.

    For a Beta prior they are at `[successes, failures]`, with NaN past `pulls`. For a Normal prior,
    element N is the index less the posterior mean after N rewards.
    """
    largest = LARGEST_TABLE_DISCOUNT if isinstance(prior, priors.Beta) else LARGEST_DISCOUNT
    discount, noise_std = _checked(prior, discount, noise_std, largest)
    pulls = stored("pulls", "Integer", pulls)
    if pulls < 0:
        raise RefusalError(f"pulls={pulls} must be at least 0.")
    if any(map(np.ndim, (noise_std, *prior.parameters().values()))):
        raise RefusalError(
            f"prior={prior}, noise_std={noise_std}: a table is for one arm's numbers."
        )
    cells = (pulls + 1) ** 2 if isinstance(prior, priors.Beta) else 4 * pulls
    require_memory({f"the Gittins indices of pulls={pulls:,}: tabulate fewer": 8 * cells})
    if isinstance(prior, priors.Beta):
        return _beta(prior.a, prior.b, discount, pulls)
    assert isinstance(prior, priors.Normal)
    return _normal(prior.std, noise_std, discount, pulls)


@functools.lru_cache(maxsize=32)
def _beta(a: float, b: float, discount: float, pulls: int) -> np.ndarray:
    return stored("table", None, retirement.beta_table(a, b, discount, pulls))


@functools.lru_cache(maxsize=256)
def _normal(std: float, noise_std: float, discount: float, pulls: int) -> np.ndarray:
    if std == np.inf:  # after one reward, the posterior weighs as one
        later = noise_std * retirement.normal_bonuses(1, discount, pulls)[:-1]
        return stored("table", None, np.concatenate([[np.inf], later]))
    weight = max((noise_std / std) ** 2, _LEAST_WEIGHT)
    return stored(
        "table", None, std * weight**0.5 * retirement.normal_bonuses(weight, discount, pulls)
    )


def _checked(prior: Any, discount: Any, noise_std: Any, largest: float) -> tuple[float, Any]:
    require_one("prior", prior, (priors.Beta, priors.Normal), "a priors.Beta or a priors.Normal")
    discount, noise_std = (
        stored("discount", "Real", discount),
        stored("noise_std", "Reals", noise_std),
    )
    if not 0 <= discount <= largest:
        raise RefusalError(
            f"discount={discount} must be from 0 to {largest}: at 1 there is no index, and near it "
            "the look-ahead takes too long."
        )
    if not np.all((noise_std >= 0) & (noise_std < np.inf)):
        raise RefusalError(f"noise_std={noise_std} must be finite and at least 0.")
    return discount, noise_std
