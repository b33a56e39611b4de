"""Finds integer products, such as `t**2`, that have wrapped round and are then used as numbers.

Only products that no random draw of the step reaches are watched: those of parameters and of
counts in the state. Counts only grow, so it is enough to look at a trial's latest state.
"""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn, Literal

from jaxbandits.components.errors import RefusalError
from jaxbandits.numerics import primitives

CAUSE = (
    "a product or power of integers, such as t**2, overflowed: make a factor a float first, as in "
    "(1.0 * t)**2"
)

_PRODUCTS: dict[str, Callable[..., Array]] = {
    "mul": lambda settings, x, y: x * y,
    "pow": lambda settings, x, y: x**y,
    "square": lambda settings, x: x * x,
    "integer_pow": lambda settings, x: x ** settings["y"],
}
_COMPARISONS = ("lt", "le", "gt", "ge")
# A hash wraps on purpose, and ends in one of these.
_HASHING = ("and", "or", "xor", "rem", "shift_right_arithmetic", "shift_right_logical")


@dataclasses.dataclass(frozen=True, eq=False)
class _Lazy:
    """A computation that is traced only if a watched product needs it."""

    function: Callable[..., Any]
    operands: tuple["_Lazy", ...] = ()
    order: int = dataclasses.field(default_factory=itertools.count().__next__)


class _Value(NamedTuple):
    value: _Lazy | None = None  # None where it is not known
    wrapped: _Lazy | None = None  # marks its elements that have overflowed; None if none can


def require_fitting(owner: Any) -> None:
    """Refuse an integer parameter that JAX would cut short."""
    limit = jnp.iinfo(jax.dtypes.canonicalize_dtype(int))
    for path, leaf in jax.tree.leaves_with_path(owner):
        wide = isinstance(leaf, np.ndarray | np.generic) and leaf.dtype == np.int64 and leaf.size
        if (wide or isinstance(leaf, int)) and (
            np.min(leaf) < limit.min or np.max(leaf) > limit.max
        ):
            name = type(owner).__name__ + jax.tree_util.keystr(path)
            raise RefusalError(f"{name} holds an integer beyond {limit.max:,}: make it a float.")


def overflowed(jaxpr: Any, inputs: Sequence[Array | None]) -> Array:
    """Whether one has, for these arguments of a traced function. None stands for a random one."""
    used: list[_Lazy] = []
    _run(jaxpr, [_Value() if x is None else _known(x) for x in inputs], used)
    return functools.reduce(jnp.logical_or, map(jnp.any, _computed(used)), jnp.bool_(False))


def _run(jaxpr: Any, inputs: list[_Value], used: list[_Lazy]) -> list[_Value]:
    given = [*map(_known, getattr(jaxpr, "consts", ())), *inputs]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(atom: Any) -> _Value:
        return _known(atom.val) if isinstance(atom, Literal) else values[atom]

    for eqn in jaxpr.eqns:
        outputs = _apply(eqn, [read(atom) for atom in eqn.invars], used)
        values.update(zip(eqn.outvars, outputs, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _apply(eqn: JaxprEqn, inputs: list[_Value], used: list[_Lazy]) -> list[_Value]:
    name = eqn.primitive.name
    if name in primitives.CALLS:
        return _run(eqn.params[primitives.CALLS[name]], inputs, used)
    if name in ("cond", "scan", "while"):
        _look_inside(eqn, inputs, used)
        return [_Value()] * len(eqn.outvars)
    operands = tuple(x.value for x in inputs if x.value)
    known = not eqn.effects and len(operands) == len(inputs)
    marks = [x.wrapped for x in inputs if x.wrapped and name not in _HASHING]
    if name in _COMPARISONS or _makes(eqn, jnp.floating):
        used += marks
    if not _makes(eqn, jnp.signedinteger):
        marks = []
    elif known and name in _PRODUCTS:
        marks.append(_Lazy(functools.partial(_exceeds, eqn), operands))
    wrapped = _Lazy(functools.partial(_either, eqn), tuple(marks)) if marks else None
    if marks and name == "select_n" and inputs[0].value:  # as in `2**k`, which squares too far
        cases = (x.wrapped or _Lazy(bool) for x in inputs[1:])
        wrapped = _Lazy(functools.partial(_chosen, eqn), (inputs[0].value, *cases))
    outputs = _Lazy(functools.partial(primitives.bind, eqn), operands)
    return [
        _Value(_Lazy(operator.itemgetter(position), (outputs,)) if known else None, wrapped)
        for position in range(len(eqn.outvars))
    ]


def _look_inside(eqn: JaxprEqn, inputs: list[_Value], used: list[_Lazy]) -> None:
    if eqn.primitive.name == "cond":
        for branch in eqn.params["branches"]:
            _run(branch, inputs[1:], used)
        return
    body, constants, _ = primitives.loop_of(eqn)
    given = inputs[len(inputs) - len(body.invars) :][:constants]
    _run(body, given + [_Value()] * (len(body.invars) - constants), used)


def _computed(wanted: list[_Lazy]) -> list[Any]:
    needed, waiting = set(), list(wanted)
    while waiting:
        if (lazy := waiting.pop()) not in needed:
            needed.add(lazy)
            waiting += lazy.operands
    results: dict[_Lazy, Any] = {}
    for lazy in sorted(needed, key=lambda lazy: lazy.order):
        results[lazy] = lazy.function(*(results[operand] for operand in lazy.operands))
    return [results[lazy] for lazy in wanted]


def _known(value: Any) -> _Value:
    return _Value(_Lazy(lambda: value))


def _output(eqn: JaxprEqn) -> Any:
    return eqn.outvars[0].aval


def _makes(eqn: JaxprEqn, kind: Any) -> bool:
    return bool(eqn.outvars) and jnp.issubdtype(_output(eqn).dtype, kind)


def _exceeds(eqn: JaxprEqn, *operands: Array) -> Array:
    exact = _PRODUCTS[eqn.primitive.name](eqn.params, *(jnp.asarray(x, float) for x in operands))
    return abs(exact) > float(jnp.iinfo(_output(eqn).dtype).max)


def _either(eqn: JaxprEqn, *marks: Array) -> Array:
    elementwise = eqn.primitive.name in primitives.ELEMENTWISE
    return functools.reduce(jnp.logical_or, marks if elementwise else map(jnp.any, marks))


def _chosen(eqn: JaxprEqn, which: Array, *marks: Array) -> Array:
    return lax.select_n(which, *(jnp.broadcast_to(mark, _output(eqn).shape) for mark in marks))
