"""A model as a short list of outcomes for each state and action."""

from typing import NamedTuple, Self

import numpy as np

from jaxbandits.components.fields import Reals


class Outcomes(NamedTuple):
    """Three arrays `[states, actions, outcomes]`, on the host."""

    probabilities: np.ndarray
    successors: np.ndarray
    rewards: np.ndarray

    @classmethod
    def of(cls, probabilities: Reals, successors: Reals, rewards: Reals) -> Self:
        """From arrays that broadcast together, without the outcomes that cannot happen.

        The rarest come first, since uniform draws are finest near 0.
        """
        columns = np.broadcast_arrays(np.asarray(probabilities, float), successors, rewards)
        longest = (columns[0] > 0).sum(-1).max()
        order = np.argsort(columns[0], axis=-1, kind="stable")[..., -longest:]
        chances, targets, payoffs = (np.take_along_axis(c, order, -1) for c in columns)
        return cls(
            chances / chances.sum(-1, keepdims=True),
            targets.astype(np.int32),
            np.where(chances > 0, payoffs, payoffs[..., -1:]).astype(float),
        )

    @property
    def mean_rewards(self) -> np.ndarray:
        likeliest = self.rewards[..., -1:]
        return likeliest[..., 0] + (self.probabilities * (self.rewards - likeliest)).sum(-1)

    def expectation(self, values: np.ndarray) -> np.ndarray:
        return (self.probabilities * values[self.successors]).sum(-1)

    def dense(self) -> np.ndarray:
        """Transition probabilities `[states, actions, states]`."""
        states, actions, _ = self.probabilities.shape
        table = np.zeros((states, actions, states))
        state, action = np.arange(states)[:, None, None], np.arange(actions)[:, None]
        np.add.at(table, (state, action, self.successors), self.probabilities)
        return table


def thresholds(probabilities: Reals) -> Reals:
    """Where each outcome but the last ends, when they are laid end to end: for `arms.search`."""
    return probabilities.cumsum(-1)[..., :-1]
