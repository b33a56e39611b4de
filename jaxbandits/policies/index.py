"""The base of policies that play the arm with the highest index."""

import abc
import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jaxbandits.core import arms
from jaxbandits.core.errors import RefusalError
from jaxbandits.core.fields import PyTree
from jaxbandits.core.policy import Policy
from jaxbandits.core.random import Rng
from jaxbandits.core.spec import Feedback
from jaxbandits.core.tally import Tally, VarianceTally


@dataclasses.dataclass(frozen=True)
class ArmStats:
    """What an index is a formula of. All are floats, and arrays have shape `[arms]`."""

    mean: Array  # each arm's average reward
    count: Array  # each arm's number of rewards
    t: Array  # the number of rewards in all
    relative_mean: Array  # `mean` less a constant; it keeps its precision for rewards far from 0
    rng: Rng  # for a randomised index
    variance: Any = None  # of each arm's rewards, over `count`; if the policy `uses_variance`


class IndexPolicy(Policy):
    """Tries each arm once, in random order, then plays the highest index, with random ties.

    Subclasses write `index`. It never sees a count or a `t` of 0.
    """

    uses_variance: ClassVar[bool] = False

    @abc.abstractmethod
    def index(self, stats: ArmStats) -> Array:
        """Each arm's index, shape `[arms]`."""

    def _squares(self, state: VarianceTally) -> Array:
        """What `ArmStats.variance` is taken from."""
        return state.squares

    def init(self, rng: Rng) -> PyTree:
        return (VarianceTally if self.uses_variance else Tally).empty(self.spec)

    def select(self, state: PyTree, context: PyTree, rng: Rng) -> Array:
        tally = state.tally if isinstance(state, VarianceTally) else state
        count, t = (jnp.maximum(n, 1).astype(float) for n in (tally.counts, tally.t))
        relative = tally.relative_mean
        variance = self._squares(state) / count if isinstance(state, VarianceTally) else None
        scores = self.index(
            ArmStats(tally.origin + relative, count, t, relative, rng.fork("index"), variance)
        )
        if jnp.shape(scores) != count.shape:
            raise RefusalError(f"{self}: index has shape {jnp.shape(scores)}; return one an arm.")
        return arms.argmax(jnp.where(tally.counts == 0, jnp.inf, scores), rng)

    def update(self, state: PyTree, feedback: Feedback, rng: Rng) -> PyTree:
        return state.add(feedback.action, feedback.reward, self.spec)
