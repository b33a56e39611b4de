"""Notices when any of the library's own functions, methods or constants has been replaced."""

import itertools
import operator
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

_TRACED = (
    "components",
    "numerics",
    "core",
    "metrics",
    "priors",
    "envs",
    "theory",
    "policies",
    "mdp",
)
_CODE = operator.attrgetter("__code__")  # a notebook's autoreload swaps it in place


class _Original:
    """The library's namespaces as they were imported. The package loads these before the engine."""

    def __init__(self) -> None:
        self.namespaces = list(_namespaces())
        self.copies = [dict(namespace) for namespace in self.namespaces]
        self.values = list(self._values())
        self.functions = [x for x in self.values if isinstance(x, types.FunctionType)]
        self.code = list(map(_CODE, self.functions))

    def holds(self) -> bool:
        if not all(map(operator.is_, map(_CODE, self.functions), self.code)):
            return False
        same_size = sum(map(len, self.namespaces)) == len(self.values)
        if same_size and all(map(operator.is_, self._values(), self.values)):
            return True
        if unchanged := all(map(_only_annotated, self.namespaces, self.copies)):
            self.values = list(self._values())
        return unchanged

    def _values(self) -> Iterator[Any]:
        return itertools.chain.from_iterable([space.values() for space in self.namespaces])


def _namespaces() -> Iterator[Mapping[str, Any]]:
    prefixes = tuple(f"jaxbandits.{package}" for package in _TRACED)
    for name, module in list(sys.modules.items()):
        if name.startswith(prefixes):
            yield vars(module)
            classes = (x for x in vars(module).values() if isinstance(x, type))
            yield from (vars(kind) for kind in classes if kind.__module__ == name)


def _only_annotated(now: Mapping[str, Any], before: Mapping[str, Any]) -> bool:
    """Python itself adds submodules and notes, such as `__slotnames__` when an object is copied."""
    added = (name for name in now.keys() - before.keys() if not isinstance(now[name], type(sys)))
    return all(name in now and now[name] is before[name] for name in before) and all(
        name.startswith("__") and not callable(now[name]) for name in added
    )


_ORIGINAL = _Original()


def library_is_patched() -> bool:
    return not _ORIGINAL.holds()
