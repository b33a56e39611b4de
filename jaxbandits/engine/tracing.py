"""Keeps traced tiles, so that a call with new numbers traces and compiles nothing."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.engine.backend import Backend
from jaxbandits.engine.cache import Cache
from jaxbandits.engine.patches import library_is_patched
from jaxbandits.engine.recorders import Recorder
from jaxbandits.engine.tile import Tile

Shapes = tuple[tuple[tuple[int, ...], np.dtype[Any]], ...]

_BY_LAYOUT: Cache[Tile] = Cache(128, lambda tile: tile.fingerprint.constant_bytes)
_BY_CODE: Cache[Tile] = Cache(128, lambda tile: tile.fingerprint.constant_bytes)


class Layout(NamedTuple):
    """All that tracing depends on in a cell: its structure, and no number."""

    structure: Any
    leaves: Shapes


def tile_for(layout: Layout, recorder: Recorder, backend: Backend, x64: bool) -> Tile:
    """The same tile, and so the same compiled programs, for all cells that trace alike."""

    def trace() -> Tile:
        leaves = [jax.ShapeDtypeStruct(*leaf) for leaf in layout.leaves]
        tile = Tile(layout.structure, leaves, recorder, backend)
        # A cached tile holds its callbacks, so no other object can have their ids.
        code = (tile.fingerprint.digest, *map(_identity, tile.fingerprint.callbacks))
        return _BY_CODE.get((code, layout.leaves, recorder, backend, x64), lambda: tile)

    if holds_users_code(layout.structure) or library_is_patched():
        return trace()  # it may read a global that has changed since the last call
    return _BY_LAYOUT.get((layout, recorder, backend, x64), trace)


def holds_users_code(structure: Any) -> bool:
    if (node := structure.node_data()) is None:
        return False
    kind, static = node
    foreign = kind.__module__.partition(".")[0] not in ("jaxbandits", "builtins")
    functions = any(map(callable, jax.tree.leaves(static)))
    return foreign or functions or any(map(holds_users_code, structure.children()))


def _identity(callback: Any) -> tuple[int, Any]:
    """JAX wraps the user's function anew at each trace."""
    return id(getattr(callback, "callback_func", callback)), getattr(callback, "in_tree", None)
