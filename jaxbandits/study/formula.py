"""Arithmetic written as text in a study file. Reading one runs none of the file's code."""

import ast
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxbandits.components.errors import RefusalError

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: np.float_power,  # an integer power could take for ever
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log2", "ceil", "floor")},
    "round": np.rint,
    "min": np.minimum,
    "max": np.maximum,
}


class Formula:
    def __init__(self, text: str) -> None:
        self._text = text
        self.variables: list[str] = []
        try:
            self._compute = self._compiled(ast.parse(text.strip(), mode="eval").body)
        except (SyntaxError, AttributeError):
            raise self._refusal() from None

    def __call__(self, value_of: Callable[[str], Any]) -> Any:
        return self._compute({name: value_of(name) for name in self.variables})

    def _compiled(self, node: ast.expr) -> Callable[[dict[str, Any]], Any]:
        operands: list[ast.expr]
        match node:
            case ast.Constant(value=int() | float() as number):
                return lambda _: number
            case ast.Name(id=name):
                self.variables += [name] * (name not in self.variables)
                return operator.itemgetter(name)
            case ast.BinOp(left, kind, right) if type(kind) in _OPERATORS:
                function, operands = _OPERATORS[type(kind)], [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                function, operands = _OPERATORS[type(sign)], [operand]
            case ast.Call(ast.Name(id=name), operands, []) if (
                name in _FUNCTIONS and len(operands) == _FUNCTIONS[name].nin
            ):
                function = _FUNCTIONS[name]
            case _:
                raise self._refusal()
        parts = list(map(self._compiled, operands))
        return lambda values: function(*(part(values) for part in parts))

    def _refusal(self) -> RefusalError:
        return RefusalError(
            f"{self._text!r} is not a formula: use numbers, names, + - * / // % ** and "
            f"{', '.join(_FUNCTIONS)}."
        )
