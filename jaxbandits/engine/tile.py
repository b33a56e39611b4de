"""The time loop of one tile of trials, which share a cell of the sweep."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import jaxprs_in_params

from jaxbandits.core import arms
from jaxbandits.core.checks import draws, overflow, tracing
from jaxbandits.core.fields import PyTree
from jaxbandits.core.threefry import Words
from jaxbandits.engine import ledger
from jaxbandits.engine.backend import Backend
from jaxbandits.engine.lanes import TrialFunction, cost, rows
from jaxbandits.engine.lanes.fingerprint import Fingerprint
from jaxbandits.engine.ledger import Closing, Fault, Ledger
from jaxbandits.engine.recorders import Recorder

Cell = list[Any]  # the leaves of a policy and an environment
Step = Callable[[Array, Ledger], Ledger]
Carry = tuple[Array, Ledger, PyTree]

_PAGE = 16  # stops whose views are held at once
_LIVE_ARRAYS = 3  # of the largest size, at any one time
_WORD = jax.ShapeDtypeStruct((), jnp.uint32)


class Tile:
    """A cell's one-trial functions, traced from its shapes, and run with a trial in each lane.

    Attributes:
        state: the shapes of one trial's `Ledger`.
        varying: marks the leaves of a `Ledger` that differ between trials, and so have a lane axis.
        clocks: marks the leaves that depend on nothing but the number of steps done.
        unroll: steps in a turn of the time loop, where it runs by rows; otherwise 0.
        stationary: whether each trial's gaps stay as they start.
        trial_bytes, bytes: the size of one trial's own state, and of the whole tile's.
        scratch_bytes: room for the tile's intermediate arrays.
        reports: the shapes of what the policy and the environment report, by name.
        operations: for one trial's step, roughly.
    """

    def __init__(self, structure: Any, cell: Cell, recorder: Recorder, backend: Backend) -> None:
        def traced(function: Callable[..., PyTree], *arguments: PyTree) -> TrialFunction:
            def on_leaves(leaves: Cell, *rest: PyTree) -> PyTree:
                with tracing.checked(*(pair := structure.unflatten(leaves))):
                    return function(pair, *rest)

            return TrialFunction(on_leaves, cell, *arguments)

        self.recorder = recorder
        for self.stationary in (True, False):  # assume so, and trace again if a step changes them
            begin = functools.partial(ledger.begin, stationary=self.stationary)
            self._begin = traced(begin, (_WORD, _WORD), _WORD)
            state = self.state = self._begin.output
            self._advance = traced(ledger.advance, _WORD, state)
            if not traced(ledger.gaps, state).reached(False, self._advance.changed()):
                break
        self._view = traced(recorder.view, state)
        self._close = traced(ledger.close, _WORD, state)
        self._overflowed = TrialFunction(self._find_overflow, cell, _WORD, state)
        self.jaxprs = [f.jaxpr for f in (self._begin, self._advance, self._view, self._close)]
        if any(map(_calls_out, self.jaxprs)):
            backend = backend.one_at_a_time()
        self.backend = backend

        self.varying = self._advance.settled(False, False, self._begin.reached(False, False, True))
        operations = rows.operations(self._advance.jaxpr)
        # Compile time grows faster than the unrolled code does, so only a small step is unrolled.
        # XLA splits a fourth copy into a kernel of its own.
        self.unroll = (
            3 if 6 * operations <= backend.row_budget else int(operations <= backend.row_budget)
        )
        if self.unroll:  # a clock that all share would be a kernel of its own
            marked = jax.tree.map(lambda own, x: own or not x.shape, self.varying, state)
            self.varying = self._advance.settled(False, False, marked)
        not_clocks = self._advance.settled(True, False, self._begin.reached(True, True, True))
        self.clocks = jax.tree.map(lambda a, b: not (a or b), not_clocks, self.varying)
        self.gaps_vary = self._close.reached(False, False, self.varying).gaps

        leaves = zip(jax.tree.leaves(state), jax.tree.leaves(self.varying), strict=True)
        self.trial_bytes = _bytes([leaf for leaf, varies in leaves if varies])
        self.closing_bytes = _bytes(self._close.output)
        self.reports = self._close.output.reports
        self.operations = cost.operations(self._advance.jaxpr)
        scratch = _LIVE_ARRAYS * max(
            cost.largest_bytes(f.jaxpr) for f in (self._begin, self._advance)
        )
        width = backend.tile_width(self.trial_bytes + scratch)
        self.scratch_bytes = width * scratch
        self.lanes = dataclasses.replace(backend.lanes, width=width)
        self.bytes = width * self.trial_bytes + _bytes(state) - self.trial_bytes

    @functools.cached_property
    def fingerprint(self) -> Fingerprint:
        """Changes when the code of the policy or the environment does."""
        return Fingerprint(self.jaxprs, (self._view.output, self._close.output))

    @functools.cached_property
    def record_bytes(self) -> int:
        """What leaves the device for each recorded step."""

        def record() -> PyTree:
            width, view = self.lanes.width, self._view.output
            views = jax.tree.map(lambda x: jnp.zeros((1, *x.shape, width), x.dtype), view)
            return self.recorder.digest(self.lanes, views, jnp.ones(width, bool))

        return _bytes(jax.eval_shape(record))

    def require_fresh_draws(self, owner: str) -> None:
        for function, random in ((self._begin, True), (self._advance, False)):
            draws.require_fresh_draws(function.jaxpr, function.flat(False, True, random), owner)

    def begin(self, cell: Cell, seed: Words, first_trial: Array) -> Ledger:
        numbers = first_trial + jnp.arange(self.lanes.width, dtype=jnp.uint32)
        arguments = (cell, seed, numbers)
        return self._begin.on_tile(self.lanes, arguments, (False, False, True), self.varying)

    def run(
        self, cell: Cell, state: Ledger, real: Array, done: Array, stops: Array, count: Array
    ) -> tuple[Ledger, PyTree, Closing]:
        """Go on from `done` steps to each of the first `count` stops, recording at each."""
        marks = (False, False, self.varying)
        lanes = dataclasses.replace(self.lanes, stores=not self.unroll)  # rows stay in registers

        def step(number: Array, state: Ledger) -> Ledger:
            return self._advance.on_tile(lanes, (cell, number, state), marks, self.varying)

        run_step: Step = step
        if self.unroll:
            run_step = rows.by_rows(step, self.lanes.width, done, state)
            state = rows.split(state, self.lanes.width)

        def to_stop(page: Array, row: Array, carry: Carry) -> Carry:
            done, state, views = carry
            stop = arms.take(stops, page * _PAGE + row)
            state = self._steps(run_step, done, stop, state)
            view = self._view.on_tile(self.lanes, (cell, rows.join(state)), marks[1:], True)
            return stop, state, jax.tree.map(functools.partial(set_row, row), views, view)

        def digest(views: PyTree) -> PyTree:
            return self.recorder.digest(self.lanes, views, real)

        # A page of stops at a time, so that a call pays only for those that it has.
        def turn_page(page: Array, carry: Carry) -> Carry:
            done, state, records = carry
            length, fill = (
                jnp.minimum(count - page * _PAGE, _PAGE),
                functools.partial(to_stop, page),
            )
            done, state, views = lax.fori_loop(jnp.int32(0), length, fill, (done, state, blank))
            return (
                done,
                state,
                jax.tree.map(functools.partial(set_row, page), records, digest(views)),
            )

        blank = jax.tree.map(
            lambda x: jnp.zeros((_PAGE, *x.shape, self.lanes.width), x.dtype), self._view.output
        )
        records = jax.tree.map(
            lambda x: jnp.zeros((len(stops) // _PAGE, *x.shape), x.dtype),
            jax.eval_shape(digest, blank),
        )
        pages, first = (count + (_PAGE - 1)) // _PAGE, (done, state, records)
        done, state, records = self.lanes.kernel(
            functools.partial(lax.fori_loop, jnp.int32(0), pages, turn_page, first)
        )
        state = rows.join(state)
        wanted = jax.tree.map(lambda _: True, self._close.output)._replace(gaps=self.gaps_vary)
        closing = self._close.on_tile(self.lanes, (cell, done, state), marks, wanted)
        wrapped = self._overflowed.on_tile(self.lanes, (cell, done, state), marks, True)
        closing = closing._replace(fault=jnp.where(wrapped, int(Fault.OVERFLOW), closing.fault))
        return state, jax.tree.map(lambda x: lax.collapse(x, 0, 2), records), closing

    def _find_overflow(self, cell: Cell, done: Array, state: Ledger) -> Array:
        keyless = [None, None, *jax.tree.leaves(state)[2:]]  # a ledger starts with its two words
        found = overflow.overflowed(self._begin.jaxpr, [*cell, None, None, None])
        for function in (self._advance, self._close):
            found |= overflow.overflowed(function.jaxpr, [*cell, done, *keyless])
        return found

    def _steps(self, step: Step, done: Array, stop: Array, state: Ledger) -> Ledger:
        def turn(length: int, carry: tuple[Array, Ledger]) -> tuple[Array, Ledger]:
            done, state = carry
            for _ in range(length):
                # The barrier saves a CPU a copy of the old count, and would cost a GPU a launch.
                done = done + 1 if self.unroll else self.lanes.barrier(done + 1)
                state = step(done, state)
            return done, state

        def has_room(length: int, carry: tuple[Array, Ledger]) -> Array:
            return carry[0] + (length - 1) < stop

        for length in sorted({self.unroll or 1, 1}, reverse=True):
            condition, body = functools.partial(has_room, length), functools.partial(turn, length)
            done, state = lax.while_loop(condition, body, (done, state))
        return state


def _calls_out(jaxpr: Any) -> bool:
    """Whether it prints or calls Python, which must happen once for each real trial."""
    return bool(jaxpr.effects) or any(
        eqn.params.get("vmap_method", True) is None
        or any(map(_calls_out, jaxprs_in_params(eqn.params)))
        for eqn in jaxpr.eqns
    )


def _bytes(tree: PyTree) -> int:
    return sum(leaf.dtype.itemsize * math.prod(leaf.shape) for leaf in jax.tree.leaves(tree))


def set_row(row: Array, table: Array, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(table, value, row, 0, allow_negative_indices=False)
