"""Which outputs of a traced function depend on a marked set of its inputs."""

from collections.abc import Sequence
from typing import Any

from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from jaxbandits.core.primitives import CALLS, Loop, loop_of
from jaxbandits.engine.lanes.rules import rule_for

Marks = list[bool]


def reached(jaxpr: ClosedJaxpr, marks: Sequence[bool]) -> Marks:
    marked = {var for var, mark in zip(jaxpr.invars, marks, strict=True) if mark}

    def read(atom: Any) -> bool:
        return not isinstance(atom, Literal) and atom in marked

    for eqn in jaxpr.eqns:
        if any(inputs := [read(atom) for atom in eqn.invars]):
            outputs = zip(eqn.outvars, reached_by(eqn, inputs), strict=True)
            marked.update(var for var, mark in outputs if mark)
    return [read(atom) for atom in jaxpr.outvars]


def reached_by(eqn: JaxprEqn, marks: Marks) -> Marks:
    name = eqn.primitive.name if rule_for(eqn) else None  # vmap spreads a mark to every output
    if name in CALLS:
        return reached(eqn.params[CALLS[name]], marks)
    if name == "optimization_barrier":
        return marks
    if name == "cond" and not marks[0]:
        branches = (reached(branch, marks[1:]) for branch in eqn.params["branches"])
        return [any(column) for column in zip(*branches, strict=True)]
    if name == "scan":
        loop = loop_of(eqn)
        inputs = settled(loop, marks)
        return inputs[loop.constants :][: loop.carried] + reached(loop.body, inputs)[loop.carried :]
    if name == "while":
        carry, uneven = while_marks(eqn, marks)
        return [mark or uneven for mark in carry]
    return [any(marks)] * len(eqn.outvars)


def settled(loop: Loop, marks: Sequence[bool]) -> Marks:
    """The marks on the body's inputs once they have spread through any number of turns."""
    marks, carry = list(marks), slice(loop.constants, loop.constants + loop.carried)
    while True:
        outputs = reached(loop.body, marks)[: loop.carried]
        grown = [old or new for old, new in zip(marks[carry], outputs, strict=True)]
        if grown == marks[carry]:
            return marks
        marks[carry] = grown


def while_marks(eqn: JaxprEqn, marks: Marks) -> tuple[Marks, bool]:
    """The settled marks on a while loop's carry, and whether its condition is marked."""
    skipped, loop = eqn.params["cond_nconsts"], loop_of(eqn)
    carry = settled(loop, marks[skipped:])[loop.constants :]
    return carry, reached(eqn.params["cond_jaxpr"], marks[:skipped] + carry)[0]
