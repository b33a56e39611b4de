"""Upper confidence bounds over recent rewards (Garivier and Moulines 2011)."""

from typing import ClassVar, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core import arms
from jaxbandits.core.fields import PyTree, Real, derived
from jaxbandits.core.random import Rng
from jaxbandits.core.spec import Feedback
from jaxbandits.policies.changing.memory import Discounting, Forgetful, Sliding
from jaxbandits.policies.index import ArmStats
from jaxbandits.policies.ucb import UCB1


class ForgetfulUCB(Forgetful):
    """`UCB1` on what is remembered. An arm with nothing remembered comes first."""

    c: Real = None
    rule: UCB1 = derived()
    usual_c: ClassVar[float] = 2**0.5  # for a reward range of 1

    def validate(self) -> None:
        super().validate()
        self.require_non_negative("c")

    def prepare(self) -> Self:
        c = self.usual_c * 2 * self.spec.noise_scale(self, "give c") if self.c is None else self.c
        return super().prepare().evolve(c=None, rule=UCB1().evolve(c=c).bind(self.spec))

    def select(self, state: PyTree, context: PyTree, rng: Rng) -> Array:
        return arms.argmax(self.scores(state, rng), rng)

    def scores(self, state: PyTree, rng: Rng) -> Array:
        tally = self.recall(state)
        mean, t = tally.relative_total / tally.sizes, jnp.maximum(tally.t.astype(float), 1)
        scores = self.rule.index(ArmStats(tally.origin + mean, tally.sizes, t, mean, rng))
        return jnp.where(tally.counts == 0, jnp.inf, scores)

    def update(self, state: PyTree, feedback: Feedback, rng: Rng) -> PyTree:
        return self.remember(state, feedback.action, feedback.reward)


class DiscountedUCB(ForgetfulUCB, Discounting):
    """S / N + c sqrt(ln n / N), where a reward that is k rewards old has weight discount^k.

    N is an arm's total weight, S its weighted sum and n the weight of all arms (Garivier and
    Moulines 2011, whose c is 2 B sqrt(xi) for rewards in [0, B]).

    Attributes:
        discount: by default 1 - 1 / (4 sqrt(horizon)), which suits a few changes.
        c: by default `UCB1`'s, which is the paper's at xi = 1/2.
    """


class SlidingWindowUCB(ForgetfulUCB, Sliding):
    """Q + c sqrt(ln min(t, window) / N), with Q and N over the last `window` rewards.

    Garivier and Moulines (2011), whose c is B sqrt(xi) for rewards in [0, B].

    Attributes:
        window: by default 4 sqrt(horizon ln horizon), which suits a few changes.
        c: by default the paper's at xi = 1/2, as in its experiments, with B the declared reward
            range or twice the declared noise. That is half of `UCB1`'s.
    """

    usual_c = 0.5**0.5
