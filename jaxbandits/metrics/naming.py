"""Names for the parts and the axes of users' values."""

from collections.abc import Iterator
from typing import Any

import jax

from jaxbandits.components.fields import PyTree


def flattened(name: str, tree: PyTree) -> Iterator[tuple[str, Any]]:
    for path, leaf in jax.tree.leaves_with_path(tree):
        yield "_".join([name, *(jax.tree_util.keystr((key,), simple=True) for key in path)]), leaf


def axes_of(name: str, shape: tuple[int, ...], arms: int | None = None) -> tuple[str, ...]:
    return ("arm",) if shape == (arms,) else tuple(f"{name}_{axis}" for axis in range(len(shape)))
