"""Refuses work that cannot fit in memory, before any of it is allocated."""

from collections.abc import Mapping

from jaxbandits.components.errors import RefusalError
from jaxbandits.system import machine

_NEGLIGIBLE = 2**25  # less than one compilation takes, and not worth the time to look


def require_memory(
    needs: Mapping[str, float], available: float | None = None, kind: str = "memory"
) -> None:
    """`needs` maps the description of each part, with its remedy, to its bytes."""
    total = sum(needs.values())
    if available is None:
        if total < _NEGLIGIBLE:
            return
        available = machine.free_memory()
    if total > available:
        largest = max(needs, key=needs.__getitem__)
        raise RefusalError(
            f"This needs about {in_units(total)} of {kind}, and {in_units(available)} is free. "
            f"{in_units(needs[largest])} is for {largest}."
        )


def in_units(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
