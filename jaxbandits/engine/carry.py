"""One trial as the engine runs it: the step, and the recorders that watch it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.components.fields import PyTree
from jaxbandits.core import trial
from jaxbandits.core.recorder import Curve, Final, Recorder, Trace
from jaxbandits.core.step import States, Step
from jaxbandits.core.trial import Cell
from jaxbandits.numerics import arms
from jaxbandits.numerics.random import Rng
from jaxbandits.numerics.threefry import Words

Selection = Callable[[Cell], Sequence[Recorder]]  # hashable, so that traces can be kept


class Stop(NamedTuple):
    stopped: Array
    t: Array
    before: States | None  # those of its last step, if a recorder reads them


class Carry(NamedTuple):
    """All that a trial takes from one step to the next."""

    words: Words
    states: States
    recorded: list[PyTree]  # each recorder's state
    action: PyTree
    reward: Array
    stop: Stop | None  # None for a policy that never stops


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Readout:
    """What the host reads from a trial. `fault` has a bit for each of `causes`."""

    finals: list[Final]
    fault: Array
    stopped: Array | None
    causes: tuple[str, ...] = dataclasses.field(metadata={"static": True})


@dataclasses.dataclass(frozen=True)
class TrialCode:
    """Functions of one trial, under assumptions that tracing then confirms."""

    selection: Selection
    stationary: bool
    keeps_before: bool = False

    def begin(self, cell: Cell, seed: Words, number: Array) -> Carry:
        # Or XLA would derive the key again in each draw of the start.
        words = arms.once(Rng.for_trial(seed, number).words)
        step = trial.start(cell.policy, cell.env, Rng(words, jnp.uint32(0)))
        step = dataclasses.replace(step, stationary=self.stationary and step.gap is not None)
        recorded = [recorder.start(step) for recorder in self.selection(cell)]
        return self._carry(words, step, trial.typed(recorded))

    def advance(self, cell: Cell, t: Array, carry: Carry) -> Carry:
        step = trial.step(cell.policy, cell.env, carry.states, Rng(carry.words, t))
        recorded = [each.update(own, step) for each, own in self._recorders(cell, carry)]
        new = self._carry(carry.words, step, recorded)
        return trial.frozen(carry.stop and carry.stop.stopped, carry, new)

    def gap(self, cell: Cell, t: Array, before: States, carry: Carry) -> Array | None:
        return self._last(cell, t, before, carry).gap

    def view(self, cell: Cell, t: Array, before: States, carry: Carry) -> list[Curve | Trace]:
        step = self._last(cell, t, before, carry)
        return [x for each, own in self._recorders(cell, carry) for x in each.curves(own, step)]

    def close(self, cell: Cell, t: Array, before: States, carry: Carry) -> Readout:
        step, finals = self._last(cell, t, before, carry), list[Final]()
        faults = {"the policy's state holds a NaN": _has_nan(carry.states.policy)}
        for recorder, own in self._recorders(cell, carry):
            finals += recorder.finals(own, step)
            faults |= recorder.faults(own, step)
        # A bit for each, since one fault often brings on another.
        bits = (jnp.where(found, 1 << n, 0) for n, found in enumerate(faults.values()))
        fault = functools.reduce(jnp.bitwise_or, bits).astype(jnp.int32)
        return Readout(finals, fault, step.stopped, tuple(faults))

    def _recorders(self, cell: Cell, carry: Carry) -> list[tuple[Recorder, PyTree]]:
        return list(zip(self.selection(cell), carry.recorded, strict=True))

    def _carry(self, words: Words, step: Step, recorded: list[PyTree]) -> Carry:
        before = step.before if self.keeps_before else None
        stop = None if step.stopped is None else Stop(step.stopped, step.t, before)
        return Carry(words, step.after, recorded, step.action, step.reward, stop)

    def _last(self, cell: Cell, t: Array, before: States, carry: Carry) -> Step:
        stopped, t, kept = carry.stop or (None, t.astype(jnp.int32), None)
        return Step(
            t=t,
            action=carry.action,
            reward=carry.reward,
            policy=cell.policy,
            env=cell.env,
            before=kept or before,
            after=carry.states,
            rng=Rng(carry.words, t.astype(jnp.uint32), "/metrics"),
            stopped=stopped,
        )


def _has_nan(tree: PyTree) -> Array:
    found = jnp.bool_(False)
    for leaf in jax.tree.leaves(tree):
        if jnp.issubdtype(leaf.dtype, jnp.inexact):
            found |= jnp.isnan(leaf).any()
    return found
