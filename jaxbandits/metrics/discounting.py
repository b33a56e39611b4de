"""Discounted totals. `envs.Discounted` describes the results."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp

from jaxbandits.components.fields import Real
from jaxbandits.core.recorder import Final, Recorder
from jaxbandits.core.step import Step
from jaxbandits.numerics.summation import Sum


class Weighted(NamedTuple):
    weight: Sum
    reward: Sum
    regret: Sum | None


@dataclasses.dataclass(frozen=True)
class DiscountedTotals(Recorder):
    loss: Real  # 1 - discount, which float32 would round away

    def start(self, step: Step) -> Weighted:
        return Weighted(Sum.zeros().plus(1), Sum.zeros(), None if step.gap is None else Sum.zeros())

    def update(self, state: Weighted, step: Step) -> Weighted:
        unused = jnp.isnan(step.reward)  # a log's row that could not be used is not a step
        weight, reward = jnp.where(unused, 0, state.weight.value), jnp.where(unused, 0, step.reward)
        regret = state.regret and state.regret.plus(weight * step.gap)
        return Weighted(
            state.weight.plus(-self.loss * weight), state.reward.plus(weight * reward), regret
        )

    def finals(self, state: Weighted, step: Step) -> Iterator[Final]:
        yield Final(state.reward.value, "discounted_return", "discounted return")
        if state.regret:
            yield Final(state.regret.value, "discounted_regret", "discounted regret")
