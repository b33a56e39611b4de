"""Finds integer products, such as `t**2`, that have wrapped round and are then used as numbers.

Only products that no random draw of the step reaches are watched: those of parameters and of
counts in the state. Counts only grow, so it is enough to look at a trial's latest state.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import JaxprEqn, Literal

from jaxbandits.core import primitives
from jaxbandits.core.errors import RefusalError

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

Thunk = Callable[[], Any]


class _Lazy(NamedTuple):
    """Nothing is computed until a watched product needs it."""

    value: Thunk | None = None  # None where it is not known
    products: frozenset[int] = frozenset()  # those that it is made from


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
    search = _Search()
    search.run(jaxpr, [_Lazy() if x is None else _known(x) for x in inputs])
    tests = (search.tests[number]() for number in sorted(search.used))
    return functools.reduce(jnp.logical_or, tests, jnp.bool_(False))


class _Search:
    def __init__(self) -> None:
        self.tests: list[Thunk] = []  # one for each product
        self.used: set[int] = set()

    def run(self, jaxpr: Any, inputs: list[_Lazy]) -> list[_Lazy]:
        given = [*map(_known, getattr(jaxpr, "consts", ())), *inputs]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(atom: Any) -> _Lazy:
            return _known(atom.val) if isinstance(atom, Literal) else values[atom]

        for eqn in jaxpr.eqns:
            outputs = self._apply(eqn, [read(atom) for atom in eqn.invars])
            values.update(zip(eqn.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _apply(self, eqn: JaxprEqn, inputs: list[_Lazy]) -> list[_Lazy]:
        name = eqn.primitive.name
        if name in primitives.CALLS:
            return self.run(eqn.params[primitives.CALLS[name]], inputs)
        products = frozenset[int]().union(*(value.products for value in inputs))
        if name == "cond":
            for branch in eqn.params["branches"]:
                self.run(branch, inputs[1:])
        elif name in ("scan", "while"):
            loop = primitives.loop_of(eqn)
            size = len(loop.body.invars)
            constants = inputs[len(inputs) - size :][: loop.constants]
            self.run(loop.body, constants + [_Lazy()] * (size - loop.constants))
        elif name in _HASHING:
            products = frozenset()
        elif products and (name in _COMPARISONS or _makes(eqn, jnp.floating)):
            self.used |= products
        if name in ("cond", "scan", "while"):
            return [_Lazy()] * len(eqn.outvars)
        products = products if _makes(eqn, jnp.signedinteger) else frozenset()
        thunks = [value.value for value in inputs if value.value]
        if eqn.effects or len(thunks) < len(inputs):
            return [_Lazy(None, products)] * len(eqn.outvars)
        if name in _PRODUCTS and _makes(eqn, jnp.signedinteger):
            products |= {len(self.tests)}
            self.tests.append(functools.partial(_exceeds, eqn, thunks))
        outputs = functools.cache(lambda: primitives.bind(eqn, *(thunk() for thunk in thunks)))
        return [
            _Lazy(functools.partial(lambda n: outputs()[n], position), products)
            for position in range(len(eqn.outvars))
        ]


def _known(value: Any) -> _Lazy:
    return _Lazy(lambda: value)


def _makes(eqn: JaxprEqn, kind: Any) -> bool:
    outputs: list[Any] = eqn.outvars
    return bool(outputs) and jnp.issubdtype(outputs[0].aval.dtype, kind)


def _exceeds(eqn: JaxprEqn, operands: list[Thunk]) -> Array:
    aval: Any = eqn.outvars[0].aval
    exact = _PRODUCTS[eqn.primitive.name](eqn.params, *(jnp.asarray(x(), float) for x in operands))
    return jnp.any(abs(exact) > float(jnp.iinfo(aval.dtype).max))
