"""The Bayes-optimal play of Bernoulli arms with Beta priors, by backward induction.

States with the same number of pulls of each arm form a block, with an axis of successes an arm.
Where all arms have one prior, only blocks whose pulls are in falling order are solved.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array
from jax.typing import ArrayLike

from jaxbandits import priors
from jaxbandits.components.component import Component
from jaxbandits.components.errors import RefusalError
from jaxbandits.components.fields import Real, count_argument, derived
from jaxbandits.numerics import arms as arm_ops
from jaxbandits.system.memory import require_memory
from jaxbandits.theory.arguments import require_one

Pulls = tuple[int, ...]
Shapes = tuple[tuple[float, float], ...]  # each arm's (a, b)

_MOST_ARMS = 32  # bits in a table entry
_TIE = 1e-12  # values closer than this share of their size differ only by rounding


class BayesOptimalTable(Component):
    """The optimal arms in every state, and their `value`: the expected total reward."""

    value: Real = derived()
    symmetric: bool = derived(static=True)
    choices: Any = derived()  # a bit an arm, for each state
    offsets: Any = derived()  # where each block starts, by the rank of its pulls
    binomials: Any = derived()

    def optimal_arms(self, successes: ArrayLike, failures: ArrayLike) -> Array:
        """Which arms are optimal after these outcomes, which number fewer than the horizon."""
        successes = jnp.asarray(successes)
        pulls = successes + jnp.asarray(failures)
        places = numbers = jnp.arange(len(pulls))
        if self.symmetric:
            earlier = (pulls[None] == pulls[:, None]) & (numbers[None] < numbers[:, None])
            places = jnp.sum((pulls[None] > pulls[:, None]) | earlier, 1)
        so_far = rank = inside = jnp.int32(0)
        for place, binomials in enumerate(self.binomials):
            count, won = (jnp.sum(jnp.where(places == place, x, 0)) for x in (pulls, successes))
            so_far += count
            rank, inside = rank + arm_ops.take(binomials, so_far), inside * (count + 1) + won
        bits = arm_ops.take(self.choices, arm_ops.take(self.offsets, rank) + inside)
        return (bits.astype(jnp.uint32) >> places.astype(jnp.uint32)) & 1 == 1


def bayes_optimal_value(prior: priors.Beta, *, arms: int, horizon: int) -> float:
    """The highest expected total reward that any policy has, on arms drawn from `prior`.

    Raises:
        ValueError: with its size, for a program that does not fit in memory.

    >>> round(12 * bayes_optimal_value(priors.Beta(1, 1), arms=2, horizon=2), 9)
    13.0
    """
    arms, horizon = count_argument("arms", arms), count_argument("horizon", horizon)
    require_one("prior", prior, priors.Beta, "a priors.Beta")
    prior.require_arms(arms)
    if np.ndim(prior.a) == np.ndim(prior.b) == 0:
        arms = min(arms, horizon)  # no more than that can be tried
    shapes = _shapes(prior, arms, horizon, table=False)
    if arms == 1:
        return horizon * shapes[0][0] / sum(shapes[0])
    for _, _, best in _backwards(shapes, horizon):
        value = best
    return value.item()


def bayes_optimal_policy(prior: priors.Beta, *, arms: int, horizon: int) -> BayesOptimalTable:
    """The policy that earns `bayes_optimal_value`, as a table of about a byte a state."""
    arms, horizon = count_argument("arms", arms), count_argument("horizon", horizon)
    require_one("prior", prior, priors.Beta, "a priors.Beta")
    prior.require_arms(arms)
    return _table(_shapes(prior, arms, horizon, table=True), horizon)


@functools.lru_cache(maxsize=2)  # so that the cells of a sweep share one
def _table(shapes: Shapes, horizon: int) -> BayesOptimalTable:
    count, symmetric = len(shapes), len(set(shapes)) == 1
    places = np.arange(count)
    binomials = scipy.special.comb(np.arange(horizon) + places[:, None], places[:, None] + 1)
    binomials = binomials.round().astype(np.int32)
    offsets = np.zeros(math.comb(horizon - 1 + count, count), np.int32)
    choices = np.zeros(int(_layer_sizes(count, horizon, symmetric).sum()), _entry(count))
    start = 0
    for pulls, values, best in _backwards(shapes, horizon):
        offsets[binomials[places, np.cumsum(pulls)].sum()] = start
        block, least = choices[start : start + best.size].reshape(best.shape), best * (1 - _TIE)
        for arm, value in enumerate(values):
            block |= (value >= least) * choices.dtype.type(1 << arm)
        start += best.size
    choices.flags.writeable = offsets.flags.writeable = False  # shared, and hashed only once
    return BayesOptimalTable().evolve(
        value=best.item(),
        symmetric=symmetric,
        choices=choices,
        offsets=offsets,
        binomials=binomials,
    )


def _backwards(
    shapes: Shapes, horizon: int
) -> Iterator[tuple[Pulls, list[np.ndarray], np.ndarray]]:
    """Each block, last steps first: its pulls, each arm's value, and the best of those."""
    count, symmetric = len(shapes), len(set(shapes)) == 1

    @functools.cache
    def chances(arm: int, pulls: int) -> np.ndarray:
        a, b = shapes[arm]
        return ((a + np.arange(pulls + 1)) / (a + b + pulls)).reshape(-1, *[1] * (count - 1 - arm))

    def value(pulls: Pulls, arm: int, later: dict[Pulls, np.ndarray]) -> np.ndarray:
        chance = chances(arm, pulls[arm])
        if not later:
            return np.broadcast_to(chance, [n + 1 for n in pulls])
        child, before = later[*pulls[:arm], pulls[arm] + 1, *pulls[arm + 1 :]], (slice(None),) * arm
        lost = child[*before, :-1]
        total = child[*before, 1:] - lost
        total += 1
        total *= chance
        total += lost
        return total

    later: dict[Pulls, np.ndarray] = {}
    for done in reversed(range(horizon)):
        layer = {}
        for pulls in _splits(done, count, done, symmetric):
            values: list[np.ndarray] = []
            for arm in range(count):
                twin = pulls.index(pulls[arm]) if symmetric else arm
                values.append(
                    values[twin].swapaxes(arm, twin) if twin < arm else value(pulls, arm, later)
                )
            layer[pulls] = functools.reduce(np.maximum, values)
            yield pulls, values, layer[pulls]
        later = layer


def _splits(total: int, parts: int, most: int, falling: bool) -> Iterator[Pulls]:
    if parts == 1:
        yield (total,)
        return
    for first in range(-(-total // parts), min(total, most) + 1) if falling else range(total + 1):
        for rest in _splits(total - first, parts - 1, first, falling):
            yield (first, *rest)


def _layer_sizes(count: int, horizon: int, symmetric: bool) -> np.ndarray:
    """The number of states solved, for each number of steps done."""
    if not symmetric or count == 1:
        return scipy.special.comb(np.arange(horizon) + 2 * count - 1, 2 * count - 1).round()
    sizes = np.zeros((count + 1, horizon))  # by arms placed, each pulled at most `pulls` times
    sizes[0, 0] = 1
    for pulls in range(horizon):
        for placed in range(count):
            sizes[placed + 1, pulls:] += (pulls + 1) * sizes[placed, : horizon - pulls]
    return sizes[count]


def _entry(count: int) -> np.dtype[Any]:
    return np.min_scalar_type(2**count - 1)


def _shapes(prior: priors.Beta, count: int, horizon: int, *, table: bool) -> Shapes:
    """Each arm's (a, b), once the program is known to fit."""
    problem = f"arms={count} and horizon={horizon:,}"
    remedy = "use fewer of either, or policies.Gittins"
    symmetric = np.ptp(prior.a) == np.ptp(prior.b) == 0
    # Counting exactly is slow for a huge program, so a lower bound comes first.
    some = min(count, horizon, 8)
    least = math.comb(horizon - 1 + 2 * some - 1, 2 * some - 1) // math.factorial(some)
    what = f"at least {least:.3g} states of one step, with {problem}: {remedy}"
    require_memory({what: 16 * least * (count > 1)})
    if count > _MOST_ARMS:
        raise RefusalError(f"{problem} is past the limit of {_MOST_ARMS} arms: {remedy}.")
    if table or count > 1:
        sizes = _layer_sizes(count, horizon, symmetric)
        states, blocks = sizes.sum(), math.comb(horizon - 1 + count, count)
        needs = 16 * sizes[-1] + table * 3 * (_entry(count).itemsize * states + 4 * blocks)
        what = f"the {states:.3g} states of {problem}: {remedy}"
        require_memory({what: needs})
        if table and max(states, blocks) >= 2**31:
            raise RefusalError(f"A table holds under 2^31 entries, too few for {what}.")
    return tuple(
        zip(*(np.broadcast_to(x, count).tolist() for x in (prior.a, prior.b)), strict=True)
    )
