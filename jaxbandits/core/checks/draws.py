"""Refuses a step that uses the same random numbers twice by accident.

An `Rng` counts its own draws, but it cannot see that a loop's body, traced once, runs many times,
or that a copy of it went into a jitted function. The traced code shows both: two values that come
from the same operations on the same operands are equal, and get the same number here.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params
from jax.extend.source_info_util import summarize

from jaxbandits.components.errors import RefusalError
from jaxbandits.numerics import primitives
from jaxbandits.numerics.random import AGAIN, DRAW

_LIBRARY = str(Path(primitives.__file__).parent.parent / "_")[:-1]
_USES_A_KEY = ("random_bits", "random_gamma")


class _Value(NamedTuple):
    number: int
    loops: frozenset[int]  # the enclosing loops in whose turns it changes
    random: bool  # whether it comes from a method's `rng`; a key in the state may be read often


@dataclasses.dataclass(frozen=True)
class _Place:
    drawn: set[Any]  # on the way here
    loops: frozenset[int] = frozenset()
    path: tuple[JaxprEqn, ...] = ()  # the calls, branches and loops around it

    def inside(self, eqn: JaxprEqn, **changes: Any) -> "_Place":
        return dataclasses.replace(self, path=(*self.path, eqn), **changes)


def require_fresh_draws(jaxpr: Any, random: Sequence[bool], owner: str) -> None:
    """`random` marks the arguments from which the methods' `rng`s are made."""
    numbering = _Numbering(owner)
    numbering.run(jaxpr, [numbering.new(random=mark) for mark in random], _Place(set()))


class _Numbering:
    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._numbers: dict[Any, int] = {}

    def new(
        self, loops: frozenset[int] = frozenset(), random: bool = False, origin: Any = None
    ) -> _Value:
        origin = object() if origin is None else origin
        return _Value(self._numbers.setdefault(origin, len(self._numbers)), loops, random)

    def run(self, jaxpr: Any, inputs: list[_Value], place: _Place) -> list[_Value]:
        values = {var: self.new() for var in jaxpr.constvars}
        values.update(zip(jaxpr.invars, inputs, strict=True))

        def read(atom: Any) -> _Value:
            if isinstance(atom, Literal):
                return self.new(origin=np.asarray(atom.val).tobytes())
            return values[atom]

        for eqn in jaxpr.eqns:
            outputs = self._apply(eqn, [read(atom) for atom in eqn.invars], place)
            values.update(zip(eqn.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _apply(self, eqn: JaxprEqn, inputs: list[_Value], place: _Place) -> list[_Value]:
        name = eqn.primitive.name
        label = eqn.params["name"] if name == "name" else ""
        if label == AGAIN:
            return [self.new()]
        if name == "optimization_barrier":
            return inputs
        if name in primitives.CALLS:
            return self.run(eqn.params[primitives.CALLS[name]], inputs, place.inside(eqn))
        random = any(value.random for value in inputs)
        if (label.startswith(DRAW) or name in _USES_A_KEY) and inputs[0].random:
            self._draw(label, inputs[0], place.inside(eqn))
        elif name == "cond":  # only one branch runs
            places = [place.inside(eqn, drawn=set(place.drawn)) for _ in eqn.params["branches"]]
            for branch, own in zip(eqn.params["branches"], places, strict=True):
                self.run(branch, inputs[1:], own)
            place.drawn.update(*(own.drawn for own in places))
        elif name in ("scan", "while"):
            self._loop(eqn, inputs, place)
        loops = frozenset[int]().union(*(value.loops for value in inputs))
        opaque = any(True for _ in jaxprs_in_params(eqn.params))
        origin = (name, object() if opaque else str(eqn.params), *inputs)
        return [self.new(loops, random, (position, origin)) for position in range(len(eqn.outvars))]

    def _loop(self, eqn: JaxprEqn, inputs: list[_Value], place: _Place) -> None:
        body, constants, carried = primitives.loop_of(eqn)
        carry = zip(body.invars[constants:][:carried], body.outvars[:carried], strict=True)
        fixed = {*body.invars[:constants], *(old for old, new in carry if old is new)}
        turn = frozenset({self.new().number})
        loops = turn.union(*(value.loops for value in inputs))
        pairs = zip(body.invars, inputs[len(inputs) - len(body.invars) :], strict=True)
        given = [value if var in fixed else self.new(loops, value.random) for var, value in pairs]
        self.run(body, given, place.inside(eqn, loops=place.loops | turn))

    def _draw(self, label: str, source: _Value, place: _Place) -> None:
        aval: Any = place.path[-1].invars[0].aval
        maps = max(str(eqn.source_info.name_stack).count("vmap(") for eqn in place.path)
        if not place.loops <= source.loops or aval.ndim < maps:
            fault = "the same random numbers in each turn of a loop or vmap"
            remedy = "draw from rng.fold(i), with i the turn's number, or draw an array beforehand"
        elif (label, source.number) in place.drawn:
            fault = "random numbers that it has drawn already"
            remedy = 'take a new rng.key() for each draw, and rng.fork("name") for each function'
        else:
            place.drawn.add((label, source.number))
            return
        # JAX caches a jitted function's trace, with the lines of whichever caller came first.
        eqn = next((e for e in place.path if e.primitive.name == "jit"), place.path[-1])
        lines = summarize(eqn.source_info, 20).splitlines()
        line = [line for line in lines if not line.startswith(_LIBRARY)] or lines or ["?"]
        raise RefusalError(f"{self._owner} draws {fault}, at {line[-1]}: {remedy}.")
