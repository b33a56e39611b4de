"""A long buffer of which a step touches only a slot or two."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.components.fields import Integer, PyTree
from jaxbandits.numerics import arms

_SMALLEST = 128
_COARSE = 4096  # above this, spare rows cost more than compiling again


class Part(NamedTuple):
    """One leaf of a record. With `bits`, it shares the row's first word."""

    shape: tuple[int, ...]
    dtype: Any
    bits: int | None

    @property
    def pieces(self) -> int:
        """Words for each element: a float holds half of an integer exactly."""
        return 0 if self.bits is not None else 1 if jnp.issubdtype(self.dtype, jnp.floating) else 2


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Ring:
    """Records in numbered slots. Index it by a clock, and a step costs the same at any size.

    A record is one row of one array, since XLA compiles a CPU loop as a whole only while its
    operations on large arrays form a chain.
    """

    rows: Array
    parts: tuple[Part, ...] = dataclasses.field(metadata={"static": True})
    structure: Any = dataclasses.field(metadata={"static": True})

    @classmethod
    def like(cls, record: PyTree, capacity: int, limits: Sequence[int | None] = ()) -> Self:
        """Zeros. A leaf with a limit is one whole number from 0 to below it, and takes few bits."""
        leaves, structure = jax.tree.flatten(record)
        parts = tuple(
            Part(jnp.shape(x), jnp.result_type(x), None if n is None else (n - 1).bit_length())
            for x, n in itertools.zip_longest(leaves, limits)
        )
        bits = [part.bits for part in parts if part.bits is not None]
        words = sum(part.pieces * math.prod(part.shape) for part in parts)
        if words and sum(bits) > jnp.finfo(jnp.result_type(float)).nmant:
            return cls.like(record, capacity)
        dtype = float if words else np.min_scalar_type(2 ** sum(bits) - 1)
        return cls(jnp.zeros((capacity, bool(bits) + words), dtype), parts, structure)

    def read(self, slot: Array) -> PyTree:
        # Stored, or a later reader would make `rollout` copy the whole buffer at each write.
        row, leaves = arms.once(arms.take(self.rows, slot)), []
        shift, start = 0, int(any(part.bits is not None for part in self.parts))
        for part in self.parts:
            if part.bits is not None:
                value = (row[0].astype(jnp.int32) >> shift) & (2**part.bits - 1)
                shift += part.bits
            else:
                size = part.pieces * math.prod(part.shape)
                words, start = row[start : start + size].reshape(-1, *part.shape), start + size
                value = words[0]
                if part.pieces == 2:
                    value = (value.astype(int) << _half()) + words[1].astype(int)
            leaves.append(value.astype(part.dtype))
        return jax.tree.unflatten(self.structure, leaves)

    def write(self, slot: Array, record: PyTree) -> Self:
        shift, small, rest = 0, [], []
        for value, part in zip(map(jnp.asarray, jax.tree.leaves(record)), self.parts, strict=True):
            if part.bits is not None:
                small.append(value.astype(jnp.int32) << shift)
                shift += part.bits
            elif part.pieces == 2:
                rest += [value.astype(int) >> _half(), value.astype(int) & (2 ** _half() - 1)]
            else:
                rest.append(value)
        rows, start = self.rows, 0
        for value in [sum(small[1:], small[0]), *rest] if small else rest:
            words, corner = value.astype(rows.dtype).reshape(1, -1), (slot, slot.dtype.type(start))
            rows = lax.dynamic_update_slice(rows, words, corner, allow_negative_indices=False)
            start += words.size
        return dataclasses.replace(self, rows=rows)


def _half() -> int:
    return int(jnp.iinfo(jnp.result_type(int)).bits) // 2


def clipped(length: Integer, horizon: int) -> Integer:
    """A number of steps, or the horizon if that is less."""
    return jnp.minimum(length, horizon) if isinstance(length, Array) else min(length, horizon)


def capacity_for(length: Integer, horizon: int, *, fixed: bool = True) -> int:
    """Rows for a ring of `length` + 1 slots, in few sizes, so that a sweep compiles few times.

    Where a record is read only after a `fixed` wait of `length`, those of the last steps never
    are. Their slots may lie past the end, and so share the last row.
    """
    if isinstance(length, jax.core.Tracer):
        return horizon + 1
    most = min(length, horizon - length + 1) if fixed else length
    size = max(1 << int(most).bit_length(), _SMALLEST)
    return size * 3 // 4 if size > _COARSE and most < size * 3 // 4 else size
