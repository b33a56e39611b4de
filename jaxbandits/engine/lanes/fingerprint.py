"""What tells one traced function from another: its operations, constants and callbacks."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from jaxbandits.system.digest import array_digest, digest, object_digest


class Fingerprint:
    """Of some jaxprs, and of the names by which the host reads their outputs.

    Attributes:
        digest: the same in every process.
        callbacks: the Python functions that they call. A compiled program keeps the very objects.
        constant_bytes: the size of the arrays that they close over.
    """

    def __init__(self, jaxprs: Sequence[Any], names: str) -> None:
        self.callbacks: list[Any] = []
        self._constants: dict[int, tuple[Any, bytes]] = {}
        self.digest = digest([names, *(digest(self._parts(jaxpr)) for jaxpr in jaxprs)])
        sizes = {hashed: getattr(x, "nbytes", 0) for x, hashed in self._constants.values()}
        self.constant_bytes = sum(sizes.values())
        self._constants.clear()

    def _parts(self, jaxpr: Any) -> Iterator[bytes | str]:
        numbers = {var: n for n, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}

        def named(atom: Any) -> bytes:
            return self._constant(atom.val) if isinstance(atom, Literal) else b"%d" % numbers[atom]

        yield from map(self._constant, getattr(jaxpr, "consts", ()))
        yield repr([var.aval for var in numbers])
        for eqn in jaxpr.eqns:
            yield eqn.primitive.name
            yield from map(named, eqn.invars)
            for name, setting in eqn.params.items():
                yield name
                if name != "callback":
                    yield from self._setting(setting)
                    continue
                self.callbacks.append(setting)
                if eqn.outvars:  # one that only prints or logs changes no result
                    yield object_digest(getattr(setting, "callback_func", setting))
            for var in eqn.outvars:
                numbers[var] = len(numbers)
        yield from map(named, jaxpr.outvars)

    def _setting(self, setting: Any) -> Iterator[bytes | str]:
        if hasattr(setting, "eqns"):
            yield digest(self._parts(setting))
        elif isinstance(setting, tuple | list):
            yield f"{len(setting)} of"
            for part in setting:
                yield from self._setting(part)
        elif isinstance(setting, np.ndarray | jax.Array):  # its text leaves entries out
            yield self._constant(setting)
        else:
            yield re.sub("0x[0-9a-f]+", "", str(setting))

    def _constant(self, value: Any) -> bytes:
        if id(value) not in self._constants:
            self._constants[id(value)] = (value, array_digest(value))
        return self._constants[id(value)][1]
