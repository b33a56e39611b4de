"""Keeps traced tiles, so that a call with new numbers traces and compiles nothing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.components.errors import RefusalError
from jaxbandits.core.checks.tracing import IMPURE, holds_users_code, owners
from jaxbandits.engine.backend import Backend
from jaxbandits.engine.cache import Cache
from jaxbandits.engine.carry import Selection
from jaxbandits.engine.patches import library_is_patched
from jaxbandits.engine.tile import Tile
from jaxbandits.engine.traced import TracedTrial

Shapes = tuple[tuple[tuple[int, ...], np.dtype[Any]], ...]

_RETRACES = 3  # a draw among few values can repeat by chance

_BY_LAYOUT: Cache[Tile] = Cache(128, lambda tile: tile.fingerprint.constant_bytes)
_BY_CODE: Cache[Tile] = Cache(128, lambda tile: tile.fingerprint.constant_bytes)


class Layout(NamedTuple):
    """All that tracing depends on in a cell: its structure, and no number."""

    structure: Any
    leaves: Shapes


def tile_for(layout: Layout, selection: Selection, backend: Backend, x64: bool) -> Tile:
    """The same tile, and so the same compiled programs, for all cells that trace alike."""

    leaves = [jax.ShapeDtypeStruct(*leaf) for leaf in layout.leaves]
    # It may read a global that has changed since the last call.
    foreign = holds_users_code(layout.structure) or library_is_patched()

    def trace() -> TracedTrial:
        return TracedTrial(layout.structure, leaves, selection)

    def checked(traced: TracedTrial) -> Tile:
        if foreign:
            _require_sound(traced, layout.structure, trace)
        return Tile(traced, backend)

    def first_alike() -> Tile:
        traced = trace()
        # A cached tile holds its callbacks, so no other object can have their ids.
        code = (traced.fingerprint.digest, *map(_identity, traced.fingerprint.callbacks))
        return _BY_CODE.get((code, layout.leaves, selection, backend, x64), lambda: checked(traced))

    return (
        first_alike() if foreign else _BY_LAYOUT.get((layout, selection, backend, x64), first_alike)
    )


def _require_sound(traced: TracedTrial, structure: Any, retrace: Callable[[], TracedTrial]) -> None:
    """Impure code traces differently each time, so it cannot hide behind a cached tile."""
    owner = owners(*structure.unflatten([None] * structure.num_leaves)[:2])
    traced.require_fresh_draws(owner)
    if any(retrace().fingerprint.digest != traced.fingerprint.digest for _ in range(_RETRACES)):
        raise RefusalError(f"{owner} {IMPURE}.")


def _identity(callback: Any) -> tuple[int, Any]:
    """JAX wraps the user's function anew at each trace."""
    return id(getattr(callback, "callback_func", callback)), getattr(callback, "in_tree", None)
