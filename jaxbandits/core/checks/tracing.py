"""Explains what goes wrong while a policy's or an environment's methods are traced."""

import contextlib
import pickle
import random
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxbandits.components.errors import RefusalError

IMPURE = (
    "is not pure. Its methods are traced once for all trials and steps, so np.random or a counter "
    "in them gives every trial the same value: draw from `rng`, and keep what changes in the state"
)

_LIBRARIES = tuple(Path(module.__file__ or "").parent for module in (jax, np))
_NEEDS_A_VALUE = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)
_ABOUT_A_TRACER = re.compile("Tracer|Traced<|must have static|must be static")


def holds_users_code(structure: Any) -> bool:
    if (node := structure.node_data()) is None:
        return False
    kind, static = node
    foreign = kind.__module__.partition(".")[0] not in ("jaxbandits", "builtins")
    functions = any(map(callable, jax.tree.leaves(static)))
    return foreign or functions or any(map(holds_users_code, structure.children()))


def owners(policy: object, env: object) -> str:
    return f"{type(policy).__name__} or {type(env).__name__}"


@contextlib.contextmanager
def checked(policy: object, env: object) -> Iterator[None]:
    before = _global_generators()
    try:
        yield
    except (TypeError, IndexError) as error:
        if not (isinstance(error, _NEEDS_A_VALUE) or _ABOUT_A_TRACER.search(str(error))):
            raise
        raise RefusalError(
            f"{_line(error)} needs a Python value, as a shape, an `if` or NumPy does, and got a "
            "traced one. If it is a parameter, declare the field with jb.static, as in "
            "`size: int = jb.static(5)`. If it comes from the state, use jnp.where or lax.cond."
        ) from error
    if _global_generators() != before:
        raise RefusalError(f"{owners(policy, env)} {IMPURE}.")


def _global_generators() -> bytes:
    return pickle.dumps((np.random.get_state(legacy=False), random.getstate()))  # noqa: NPY002


def _line(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    frame = [f for f in frames if not any(map(Path(f.filename).is_relative_to, _LIBRARIES))][-1]
    return f"{Path(frame.filename).name}, line {frame.lineno}, in {frame.name}: `{frame.line}`"
