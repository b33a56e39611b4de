"""The engine's own account of one trial. Regret is kept here, out of the policy's reach."""

import enum
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core import arms, trial
from jaxbandits.core.environment import Environment
from jaxbandits.core.fields import PyTree
from jaxbandits.core.policy import Policy
from jaxbandits.core.random import Rng
from jaxbandits.core.summation import Sum
from jaxbandits.core.threefry import Words

Cell = tuple[Policy, Environment]


class Episodes(NamedTuple):
    """A total over the episode in progress, and over the latest one to finish."""

    current: Array
    finished: Array

    def plus(self, value: Array, over: Array) -> "Episodes":
        total = self.current + value
        return Episodes(jnp.where(over, 0, total), jnp.where(over, total, self.finished))


class Ledger(NamedTuple):
    """All that a trial carries from one step to the next."""

    words: Words
    states: trial.States
    pulls: Array
    regret: Sum | None  # None where the gaps never change, since it is then pulls times gaps
    reward: Sum | Array  # a plain count for Bernoulli rewards
    last: trial.Outcome
    episodes: dict[str, Episodes]  # of the gaps and the rewards; empty without episodes


class Fault(enum.IntEnum):
    NONE = 0
    GAP = 1
    UNDECLARED_REWARD = 2
    POLICY_STATE = 3
    ACTION = 4
    OVERFLOW = 5


class Closing(NamedTuple):
    """What the host reads from a finished trial. Each total is the sum of its leaves."""

    regret: Sum | None
    reward: Sum | Array
    pulls: Array
    gaps: Array
    reports: dict[str, Array]
    fault: Array


def begin(cell: Cell, seed: Words, number: Array, *, stationary: bool) -> Ledger:
    spec, rng = cell[0].spec, Rng.for_trial(seed, number)
    words, zero = arms.once(rng.words), jnp.zeros(())
    return Ledger(
        words,
        trial.start(*cell, Rng(words, rng.step)),
        pulls=jnp.zeros(spec.arms, jnp.int32),
        regret=None if stationary else Sum.zeros(),
        reward=jnp.int32(0) if spec.family == "bernoulli" else Sum.zeros(),
        last=trial.Outcome(jnp.int32(0), zero, zero),
        episodes={name: Episodes(zero, zero) for name in ("gap", "reward") if spec.episode_length},
    )


def advance(cell: Cell, step: Array, ledger: Ledger) -> Ledger:
    states, last = trial.step(*cell, ledger.states, Rng(ledger.words, step))
    regret, reward = ledger.regret, ledger.reward
    length = cell[0].spec.episode_length or 1
    return Ledger(
        ledger.words,
        states,
        arms.add(ledger.pulls, last.action, 1),
        None if regret is None else regret.rising(jnp.where(last.gap < 0, jnp.nan, last.gap)),
        _added(reward, last.reward, cell),
        last._replace(gap=ledger.last.gap) if regret is None else last,
        {k: own.plus(getattr(last, k), step % length == 0) for k, own in ledger.episodes.items()},
    )


def gaps(cell: Cell, ledger: Ledger) -> Array:
    return jnp.asarray(cell[1].gaps(ledger.states.env), float)


def regret_and_gap(cell: Cell, ledger: Ledger) -> tuple[Array, Array]:
    """The regret so far, and that of the last step."""
    if ledger.regret is not None:
        return ledger.regret.value, ledger.last.gap
    fixed = gaps(cell, ledger)
    return jnp.sum(ledger.pulls.astype(float) * fixed), arms.take(fixed, ledger.last.action)


def close(cell: Cell, done: Array, ledger: Ledger) -> Closing:
    (policy, env), states = cell, ledger.states
    reward, own_gaps = ledger.reward, gaps(cell, ledger)
    regret = regret_and_gap(cell, ledger)[0]
    faults = {
        Fault.UNDECLARED_REWARD: ~jnp.isfinite(reward.value)
        if isinstance(reward, Sum)
        else reward < 0,
        Fault.GAP: ~jnp.isfinite(regret) | ((ledger.regret is None) & jnp.any(own_gaps < 0)),
        Fault.POLICY_STATE: _has_nan(states.policy),
        Fault.ACTION: jnp.sum(ledger.pulls) != done.astype(jnp.int32),
    }
    fault = jnp.int32(Fault.NONE)
    for code, found in reversed(faults.items()):
        fault = jnp.where(found, int(code), fault)
    reports = env.report(states.env) | policy.report(states.policy)
    return Closing(ledger.regret, reward, ledger.pulls, own_gaps, reports, fault)


def _added(total: Sum | Array, reward: Array, cell: Cell) -> Sum | Array:
    """A reward that the spec rules out leaves a sum NaN, or a count negative, for good."""
    unknown = cell[1].censored & jnp.isnan(reward)
    if isinstance(total, Sum):
        return total.plus(
            jnp.where(cell[0].spec.allows(reward), reward, jnp.where(unknown, 0, jnp.nan))
        )
    return jnp.where(reward == 1, total + 1, jnp.where((reward == 0) | unknown, total, -(2**31)))


def _has_nan(tree: PyTree) -> Array:
    found = jnp.bool_(False)
    for leaf in jax.tree.leaves(tree):
        if jnp.issubdtype(leaf.dtype, jnp.inexact):
            found |= jnp.isnan(leaf).any()
    return found
