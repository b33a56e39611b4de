"""What an analyst would conclude from a trial's data. `envs.Estimates` describes the results."""

from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp

from jaxbandits.core.recorder import Final, Recorder
from jaxbandits.core.step import Step
from jaxbandits.core.tally import Tally
from jaxbandits.numerics.summation import Sum


class Evidence(NamedTuple):
    tally: Tally
    means: Sum | None  # over steps, of each arm's true mean less the tally's origin


class SampleMeans(Recorder):
    def start(self, step: Step) -> Evidence:
        means = None if step.means is None else Sum.zeros((step.spec.arms,))
        return Evidence(Tally.empty(step.spec), means)

    def update(self, state: Evidence, step: Step) -> Evidence:
        tally = tallied(state.tally, step)
        return Evidence(tally, state.means and state.means.plus(step.means - tally.origin))

    def finals(self, state: Evidence, step: Step) -> Iterator[Final]:
        tally, arm = state.tally, ("arm",)
        relative = jnp.where(tally.counts > 0, tally.relative_mean, jnp.nan)
        yield Final(tally.counts, "sample_size", "sample size", arm)
        yield Final(tally.origin + relative, "estimate", "sample mean", arm)
        if state.means:
            error = relative - state.means.value / step.t
            yield Final(error, "estimate_error", "sample mean less the true mean", arm)


def tallied(tally: Tally, step: Step) -> Tally:
    """With the step's reward, if it has one."""
    arm = step.action
    if step.env.censored:
        arm = jnp.where(jnp.isnan(step.reward), step.spec.arms, arm)
    return tally.add(arm, step.reward, step.spec)
