"""Refuses work that cannot fit in memory, before any of it is allocated."""

from collections.abc import Mapping

import psutil

from jaxbandits.core.errors import RefusalError


def require_memory(needs: Mapping[str, float], available: float | None = None) -> None:
    """`needs` maps the description of each part, with its remedy, to its bytes."""
    if available is None:
        available = psutil.virtual_memory().available
    if (total := sum(needs.values())) > available:
        largest = max(needs, key=needs.__getitem__)
        raise RefusalError(
            f"This needs about {in_units(total)} of memory, and {in_units(available)} is free. "
            f"{in_units(needs[largest])} is for {largest}."
        )


def in_units(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
