"""Checks that theory's functions share."""

from typing import Any

from jaxbandits.components.component import find_sweeps
from jaxbandits.components.errors import RefusalError


def require_one(name: str, value: Any, kinds: type | tuple[type, ...], wanted: str) -> None:
    """Refuse an argument of another class, or one that holds a sweep."""
    if any(find_sweeps(value)):
        raise RefusalError(f"{name}={value!r} holds a sweep: call this once for each value.")
    if not isinstance(value, kinds):
        raise RefusalError(f"{name}={value!r} does not suit: give {wanted}.")
