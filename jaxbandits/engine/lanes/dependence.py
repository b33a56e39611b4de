"""Which outputs of a traced function depend on the flagged ones among its inputs."""

from collections.abc import Sequence
from typing import Any

from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from jaxbandits.engine.lanes.rules import callee, rule_for
from jaxbandits.numerics.primitives import Loop, loop_of

Flags = list[bool]


def reached(jaxpr: ClosedJaxpr, flags: Sequence[bool]) -> Flags:
    flagged = {var for var, flag in zip(jaxpr.invars, flags, strict=True) if flag}

    def read(atom: Any) -> bool:
        return not isinstance(atom, Literal) and atom in flagged

    for eqn in jaxpr.eqns:
        if any(inputs := [read(atom) for atom in eqn.invars]):
            outputs = zip(eqn.outvars, reached_by(eqn, inputs), strict=True)
            flagged.update(var for var, flag in outputs if flag)
    return [read(atom) for atom in jaxpr.outvars]


def reached_by(eqn: JaxprEqn, flags: Flags) -> Flags:
    if (called := callee(eqn)) is not None:
        return reached(called, flags)
    name = eqn.primitive.name if rule_for(eqn) else None  # vmap batches every output
    if name == "optimization_barrier":
        return flags
    if name == "cond" and not flags[0]:
        branches = (reached(branch, flags[1:]) for branch in eqn.params["branches"])
        return [any(column) for column in zip(*branches, strict=True)]
    if name == "scan":
        loop = loop_of(eqn)
        inputs = fixpoint(loop, flags)
        return inputs[loop.constants :][: loop.carried] + reached(loop.body, inputs)[loop.carried :]
    if name == "while":
        carry, uneven = while_fixpoint(eqn, flags)
        return [flag or uneven for flag in carry]
    return [any(flags)] * len(eqn.outvars)


def fixpoint(loop: Loop, flags: Sequence[bool]) -> Flags:
    """Which of the body's inputs the flagged ones reach, in any number of turns."""
    flags, carry = list(flags), slice(loop.constants, loop.constants + loop.carried)
    while True:
        outputs = reached(loop.body, flags)[: loop.carried]
        grown = [old or new for old, new in zip(flags[carry], outputs, strict=True)]
        if grown == flags[carry]:
            return flags
        flags[carry] = grown


def while_fixpoint(eqn: JaxprEqn, flags: Flags) -> tuple[Flags, bool]:
    """The fixpoint for a while loop's carry, and whether its condition is reached."""
    skipped, loop = eqn.params["cond_nconsts"], loop_of(eqn)
    carry = fixpoint(loop, flags[skipped:])[loop.constants :]
    return carry, reached(eqn.params["cond_jaxpr"], flags[:skipped] + carry)[0]
