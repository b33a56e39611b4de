"""A cell's one-trial functions, traced from its shapes. No back end enters into them."""

import functools
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import jaxprs_in_params

from jaxbandits.components.fields import PyTree
from jaxbandits.core.checks import draws, overflow, tracing
from jaxbandits.engine.carry import Carry, Selection, TrialCode
from jaxbandits.engine.lanes import TrialFunction
from jaxbandits.engine.lanes.fingerprint import Fingerprint

Leaves = list[Any]  # of a cell

_WORD = jax.ShapeDtypeStruct((), jnp.uint32)


class TracedTrial:
    """
    Attributes:
        begin, advance, view, close: those of `TrialCode`, with the cell as its leaves.
        carry: the shapes of one trial's `Carry`.
        reads_before: whether `view` or `close` needs the states from before the last step.
    """

    def __init__(self, structure: Any, cell: Leaves, selection: Selection) -> None:
        self._structure, self._cell = structure, cell
        # Assume that the gaps stay as they start, and trace again if a step changes them.
        code = TrialCode(selection, stationary=True)
        self._trace_step(code)
        if self._reads_before(self._at_a_step(code.gap)):
            self._trace_step(code := TrialCode(selection, stationary=False))
        self._trace_readings(code)
        if self.reads_before and self.carry.stop:  # its last step may lie between recorded ones
            self._trace_step(code := TrialCode(selection, code.stationary, keeps_before=True))
            self._trace_readings(code)
        self.jaxprs = [f.jaxpr for f in (self.begin, self.advance, self.view, self.close)]

    @functools.cached_property
    def fingerprint(self) -> Fingerprint:
        """Changes when the code of the policy, the environment or a metric does."""
        names = str(jax.tree.structure((self.view.output, self.close.output)))
        return Fingerprint(self.jaxprs, re.sub(" at 0x[0-9a-f]+", "", names))

    @property
    def calls_out(self) -> bool:
        """Whether it prints or calls Python, which must happen once for each real trial."""
        return any(map(_calls_out, self.jaxprs))

    @functools.cached_property
    def overflowed(self) -> TrialFunction:
        def find(cell: Leaves, t: Array, carry: Carry) -> Array:
            t = carry.stop.t.astype(t.dtype) if carry.stop else t
            keyless = [None, None, *jax.tree.leaves(carry)[2:]]  # a carry starts with its two words
            states = jax.tree.leaves(carry.states)
            found = overflow.overflowed(self.begin.jaxpr, [*cell, None, None, None])
            found |= overflow.overflowed(self.advance.jaxpr, [*cell, t, *keyless])
            return found | overflow.overflowed(self.close.jaxpr, [*cell, t, *states, *keyless])

        return TrialFunction(find, self._cell, _WORD, self.carry)

    def require_fresh_draws(self, owner: str) -> None:
        for function, random in ((self.begin, True), (self.advance, False)):
            draws.require_fresh_draws(function.jaxpr, function.flat(False, True, random), owner)

    def _trace_step(self, code: TrialCode) -> None:
        self.begin = self._traced(code.begin, (_WORD, _WORD), _WORD)
        self.carry: Carry = self.begin.output
        self.advance = self._traced(code.advance, _WORD, self.carry)

    def _trace_readings(self, code: TrialCode) -> None:
        self.view, self.close = self._at_a_step(code.view), self._at_a_step(code.close)
        self.reads_before = self._reads_before(self.view) or self._reads_before(self.close)

    def _reads_before(self, function: TrialFunction) -> bool:
        changing = self.advance.changed().states
        return any(jax.tree.leaves(function.reached(False, False, changing, False)))

    def _at_a_step(self, function: Callable[..., PyTree]) -> TrialFunction:
        return self._traced(function, _WORD, self.carry.states, self.carry)

    def _traced(self, function: Callable[..., PyTree], *arguments: PyTree) -> TrialFunction:
        structure = self._structure

        def on_leaves(leaves: Leaves, *rest: PyTree) -> PyTree:
            cell = structure.unflatten(leaves)
            with tracing.checked(cell.policy, cell.env):
                return function(cell, *rest)

        return TrialFunction(on_leaves, self._cell, *arguments)


def _calls_out(jaxpr: Any) -> bool:
    return bool(jaxpr.effects) or any(
        eqn.params.get("vmap_method", True) is None
        or any(map(_calls_out, jaxprs_in_params(eqn.params)))
        for eqn in jaxpr.eqns
    )
