"""Finds the leaves of a loop's carry that are always equal, so that the loop holds each once.

Two leaves are equal if they start alike, and a step does the same to both. All those that start
alike are assumed equal, and split until the assumption holds (Alpern, Wegman and Zadeck 1988).
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn, Literal

from jaxbandits.numerics.primitives import CALLS


def equal_leaves(begin: Any, advance: Any) -> list[int]:
    """A class for each leaf, numbered from 0 in order. `advance` takes the carry last."""
    numbering = _Numbering()
    classes = _classes(numbering.run(begin, [numbering.of(object()) for _ in begin.invars]))
    fixed = [numbering.of(object()) for _ in advance.invars[: -len(classes)]]
    while True:
        after = numbering.run(advance, fixed + [numbering.of(("leaf", n)) for n in classes])
        split = _classes(list(zip(classes, after, strict=True)))
        if split == classes:
            return classes
        classes = split


def _classes(keys: Sequence[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


class _Numbering:
    """Values from the same operations on the same operands get the same number."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def of(self, origin: Hashable) -> int:
        return self._numbers.setdefault(origin, len(self._numbers))

    def run(self, jaxpr: Any, inputs: list[int]) -> list[int]:
        numbers = {var: self.of(var) for var in jaxpr.constvars}
        numbers.update(zip(jaxpr.invars, inputs, strict=True))

        def read(atom: Any) -> int:
            if not isinstance(atom, Literal):
                return numbers[atom]
            return self.of((_dtype(atom), np.shape(atom.val), np.asarray(atom.val).tobytes()))

        for eqn in jaxpr.eqns:
            outputs = self._apply(eqn, [read(atom) for atom in eqn.invars])
            numbers.update(zip(eqn.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _apply(self, eqn: JaxprEqn, inputs: list[int]) -> list[int]:
        name, atoms = eqn.primitive.name, [*eqn.invars, *eqn.outvars]
        if name in CALLS:
            return self.run(eqn.params[CALLS[name]], inputs)
        if name in ("copy", "name", "optimization_barrier"):
            return inputs
        if name == "convert_element_type" and len({_dtype(atom) for atom in atoms}) == 1:
            return inputs
        origin = (eqn.primitive, *eqn.params.items(), *inputs)
        number = self.of(object() if eqn.effects else origin)
        return [self.of((number, position)) for position in range(len(eqn.outvars))]


def _dtype(atom: Any) -> Any:
    return atom.aval.dtype
