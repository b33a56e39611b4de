"""Hashes of arrays and of Python functions, by content, and so the same in every process."""

import hashlib
import site
import sys
import sysconfig
import types
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxbandits.numerics.arrays import is_key, to_numpy

_INSTALLED = (
    "<frozen",
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    str(Path(__file__).parent.parent / "_")[:-1],
)
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, np.dtype)
_BOOKKEEPING = {"__doc__", "__firstlineno__", "__dict__", "__weakref__", "__slotnames__"}
_FROZEN: dict[tuple[int, Any], bytes] = {}


def digest(parts: Iterable[bytes | str]) -> str:
    found = hashlib.sha256()
    for part in parts:
        content = part.encode(errors="replace") if isinstance(part, str) else part
        found.update(b"%d:" % len(content) + content)
    return found.hexdigest()[:32]


def array_digest(value: Any) -> bytes:
    array = to_numpy(value)
    found = hashlib.sha256(f"{value.dtype if is_key(value) else array.dtype}{array.shape}".encode())
    found.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return found.digest()


def table_digest(table: np.ndarray, dtype: Any) -> bytes:
    """Of a large array, once it is rounded to `dtype`. A read-only one is read only once."""
    frozen, key = table.flags.owndata and not table.flags.writeable, (id(table), dtype)
    if frozen and key in _FROZEN:
        return _FROZEN[key]
    found = array_digest(table.astype(dtype, copy=False))
    if frozen:
        _FROZEN[key] = found
        weakref.finalize(table, _FROZEN.pop, key, None)
    return found


def object_digest(value: Any) -> str:
    """Of a function or any other object, with the code and the data that it can reach.

    An installed library counts by its name and version.
    """
    return digest(_parts(value, (), {}))


def _parts(value: Any, names: tuple[str, ...], seen: dict[Any, Any]) -> Iterator[bytes | str]:
    """`names` are those that the code in hand mentions, and so all that it reads of a module."""
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif isinstance(value, jax.core.Tracer):
        yield str(value.aval)
    elif isinstance(value, np.ndarray | np.generic | jax.Array) and value.dtype != object:
        yield array_digest(value)
    elif isinstance(value, set | frozenset):  # its order differs from one process to the next
        yield from sorted(digest(_parts(part, names, dict(seen))) for part in value)
    elif type(value) is tuple:  # whether two equal ones are one object is the interpreter's choice
        yield f"tuple of {len(value)}"
        for part in value:
            yield from _parts(part, names, seen)
    elif (key := (id(value), isinstance(value, types.ModuleType) and names)) in seen:
        yield f"object {seen[key][0]}"
    else:
        seen[key] = (len(seen), value)  # held, so that no other object takes its id
        if isinstance(value, types.FunctionType):
            names = tuple(_names(value.__code__))
        yield type(value).__qualname__
        yield from _parts(_contents(value, names), names, seen)


def _contents(value: Any, names: tuple[str, ...]) -> tuple[Any, ...]:
    if isinstance(value, types.FunctionType):
        code, scope = value.__code__, value.__globals__
        cells = tuple(_held(cell) for cell in value.__closure__ or ())
        if code.co_filename.startswith(_INSTALLED):
            return _library(value.__module__), value.__qualname__, cells
        read = tuple((name, scope[name]) for name in names if name in scope)
        return code, value.__defaults__, value.__kwdefaults__, vars(value), cells, read
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names, value.co_varnames
    if isinstance(value, types.ModuleType):
        if _is_installed(value.__name__):
            return _library(value.__name__)
        return tuple((name, vars(value)[name]) for name in names if name in vars(value))
    if isinstance(value, type):
        if _is_installed(value.__module__):
            return _library(value.__module__), value.__qualname__
        return value.__bases__, tuple(x for x in vars(value).items() if x[0] not in _BOOKKEEPING)
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return (value.fget,)
    if type(value) in (list, dict, types.MappingProxyType):
        return tuple(value if isinstance(value, list) else value.items())
    if callable(wrapped := getattr(value, "__wrapped__", None)):  # cached, jitted or static
        return (wrapped,)
    try:
        reduced = value.__reduce_ex__(4)  # what pickle would store
    except Exception:  # a lock or an open file has no content, and objects say so in many ways
        return type(value), getattr(value, "__dict__", None)
    if isinstance(reduced, str):
        return (reduced,)
    return tuple(tuple(part) if isinstance(part, Iterator) else part for part in reduced)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _held(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _is_installed(module: str) -> bool:
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package != "__main__" and (
        file.startswith(_INSTALLED) or package in sys.builtin_module_names
    )


def _library(module: str | None) -> tuple[str | None, str]:
    package = sys.modules.get((module or "").partition(".")[0])
    return module, str(getattr(package, "__version__", ""))
