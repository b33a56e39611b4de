"""Totals over whole episodes, where one step says more about its place in the episode."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.step import Step


class Episodes(NamedTuple):
    """A total over the episode in progress, and over the latest one to finish."""

    current: Array
    finished: Array

    @classmethod
    def start(cls, step: Step) -> Self | None:
        return cls(jnp.zeros(()), jnp.zeros(())) if step.spec.episode_length else None

    def plus(self, value: Array, step: Step) -> "Episodes":
        total, over = (
            self.current + value,
            step.t.astype(jnp.uint32) % (step.spec.episode_length or 1) == 0,
        )
        return Episodes(jnp.where(over, 0, total), jnp.where(over, total, self.finished))

    def latest(self, step: Step) -> Array:
        """NaN until an episode has ended."""
        return jnp.where(step.t < (step.spec.episode_length or 1), jnp.nan, self.finished)
