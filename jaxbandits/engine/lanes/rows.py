"""Holds each short tile array `[arms, width]` as separate `[width]` rows.

Every operation is then elementwise over one shape, so a GPU compiler can fuse whole steps into one
kernel that keeps a trial's state in registers.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

from jaxbandits.components.fields import PyTree
from jaxbandits.engine.lanes import cost
from jaxbandits.engine.lanes.interpreter import output_shape
from jaxbandits.engine.lanes.rules import callee, has_only, rule_for
from jaxbandits.numerics.primitives import ELEMENTWISE, bind

MOST_ROWS = 24  # of one array


@jax.tree_util.register_pytree_node_class
class Rows:
    """`cells` is a NumPy array of objects, each a row."""

    def __init__(self, cells: np.ndarray) -> None:
        self.cells = cells

    def tree_flatten(self) -> tuple[list[Any], tuple[int, ...]]:
        return list(self.cells.flat), self.cells.shape

    @classmethod
    def tree_unflatten(cls, shape: tuple[int, ...], rows: Any) -> "Rows":
        return cls(np.fromiter(rows, object, math.prod(shape)).reshape(shape))


def operations(jaxpr: Any) -> float:
    """The cost of a one-trial function as rows; infinite if it does not suit them."""
    return cost.operations(jaxpr) if _short_and_loopless(jaxpr) else math.inf


def _short_and_loopless(jaxpr: Any) -> bool:
    return all(
        eqn.primitive.name not in ("while", "scan")
        and all(var.aval.size <= MOST_ROWS for var in (*eqn.invars, *eqn.outvars))
        and all(map(_short_and_loopless, jaxprs_in_params(eqn.params)))
        for eqn in jaxpr.eqns
    )


def split(tree: PyTree, width: int) -> PyTree:
    return jax.tree.map(lambda x: Rows(_cells(x)) if _suits(x.shape, width) else x, tree)


def join(tree: PyTree) -> PyTree:
    return jax.tree.map(_whole, tree, is_leaf=_is_rows)


def by_rows(
    function: Callable[..., PyTree], width: int, *examples: PyTree
) -> Callable[..., PyTree]:
    """A function of tile arrays, made to take split arguments and give split results.

    What depends on no argument and no lane is worked out now: in a loop, it would be a kernel.
    """
    jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    known, rest = dict(zip(jaxpr.constvars, jaxpr.consts, strict=True)), []
    for eqn in jaxpr.eqns:
        fixed = all(isinstance(atom, Literal) or atom in known for atom in eqn.invars)
        if fixed and all(width not in var.aval.shape for var in eqn.outvars):
            operands = (a.val if isinstance(a, Literal) else known[a] for a in eqn.invars)
            known.update(zip(eqn.outvars, bind(eqn, *operands), strict=True))
        else:
            rest.append(eqn)

    def run(*arguments: PyTree) -> PyTree:
        given = dict(zip(jaxpr.invars, jax.tree.leaves(arguments, is_leaf=_is_rows), strict=True))
        outputs = _evaluate(rest, known | given, jaxpr.outvars, width)
        outputs = [out if _is_rows(out) else split(jnp.asarray(out), width) for out in outputs]
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return run


def _run(jaxpr: Any, inputs: list[Any], width: int) -> list[Any]:
    given = [*getattr(jaxpr, "consts", ()), *inputs]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))
    return _evaluate(jaxpr.eqns, values, jaxpr.outvars, width)


def _evaluate(eqns: Any, values: dict[Any, Any], wanted: Any, width: int) -> list[Any]:
    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, Literal) else values[atom]

    for eqn in eqns:
        operands = [read(atom) for atom in eqn.invars]
        name = eqn.primitive.name if rule_for(eqn) else None
        if (called := callee(eqn)) is not None:
            outputs = _run(called, operands, width)
        elif name == "optimization_barrier":
            outputs = lax.optimization_barrier(operands)
        elif name == "cond":
            results = [_run(branch, operands[1:], width) for branch in eqn.params["branches"]]
            outputs = [_select(operands[0], cases, width) for cases in zip(*results, strict=True)]
        elif len(eqn.outvars) == 1 and (cells := _on_rows(eqn, operands, width)) is not None:
            outputs = [Rows(cells) if cells.ndim else cells.item()]
        else:
            outputs = bind(eqn, *map(_whole, operands))
        values.update(zip(eqn.outvars, outputs, strict=True))
    return [read(atom) for atom in wanted]


def _on_rows(eqn: JaxprEqn, operands: list[Any], width: int) -> np.ndarray | None:
    name, shape, settings = eqn.primitive.name, output_shape(eqn), eqn.params
    if not (_suits(shape, width) or (shape == (width,) and any(map(_is_rows, operands)))):
        return None
    lead = shape[:-1]
    if not (has_only(eqn, ("dimension", "dtype", "shape")) if name == "iota" else rule_for(eqn)):
        return None
    if name == "iota" and settings["dimension"] < len(lead):
        places = np.indices(lead)[settings["dimension"]]
        return _each(lambda place: jnp.full(width, place, settings["dtype"]), places)
    if name == "broadcast_in_dim":
        (operand,), axes = operands, settings["broadcast_dimensions"]
        if list(axes) != sorted(axes):
            return None
        if len(lead) not in axes:  # the same in every lane
            operand = jnp.asarray(_whole(operand))
            rows = (jnp.broadcast_to(operand[i], (width,)) for i in np.ndindex(operand.shape))
            cells = Rows.tree_unflatten(operand.shape, rows).cells
        elif _shape(operand)[-1] == width:
            cells = _cells(operand)
        else:
            return None
        return np.broadcast_to(
            np.expand_dims(cells, [a for a in range(len(lead)) if a not in axes]), lead
        )
    if not all(
        _shape(x)[-1:] == (width,) and math.prod(_shape(x)[:-1]) <= MOST_ROWS for x in operands
    ):
        return None
    parts = [_cells(operand) for operand in operands]
    if name in ELEMENTWISE or name == "bitcast_convert_type":
        return _each(lambda *rows: bind(eqn, *rows)[0], *parts)
    if name == "squeeze" or (name == "reshape" and settings["dimensions"] is None):
        return parts[0].reshape(lead)
    if name == "concatenate":
        return np.concatenate(parts, settings["dimension"])
    if name == "slice":
        strides = settings["strides"] or [1] * len(shape)
        return parts[0][
            tuple(map(slice, settings["start_indices"], settings["limit_indices"], strides))[:-1]
        ]
    return None


def _select(index: Any, cases: tuple[Any, ...], width: int) -> Any:
    if not _suits(_shape(cases[0]), width):
        return lax.select_n(index, *cases)
    return Rows(_each(lambda *rows: lax.select_n(index, *rows), *map(_cells, cases)))


def _each(function: Callable[..., Any], *parts: np.ndarray) -> np.ndarray:
    parts = np.broadcast_arrays(*parts)
    return Rows.tree_unflatten(parts[0].shape, map(function, *(part.flat for part in parts))).cells


def _is_rows(value: Any) -> bool:
    return isinstance(value, Rows)


def _suits(shape: tuple[int, ...], width: int) -> bool:
    return len(shape) > 1 and shape[-1] == width and 0 < math.prod(shape[:-1]) <= MOST_ROWS


def _shape(value: Any) -> tuple[int, ...]:
    return (*value.cells.shape, *value.cells.flat[0].shape) if _is_rows(value) else jnp.shape(value)


def _cells(value: Any) -> np.ndarray:
    if _is_rows(value):
        return value.cells
    lead = value.shape[:-1]
    return Rows.tree_unflatten(lead, (value[index] for index in np.ndindex(lead))).cells


def _whole(value: Any) -> Any:
    return jnp.stack(list(value.cells.flat)).reshape(_shape(value)) if _is_rows(value) else value
