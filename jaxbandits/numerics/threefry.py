"""Threefry-2x32 (Salmon, Moraes, Dror and Shaw 2011), unrolled so that it vectorises."""

import functools

import jax
import numpy as np
from jax import Array, lax

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)

Words = tuple[Array, Array]


@functools.partial(jax.jit, static_argnames="rounds", inline=True)
def threefry(key: Words, counter: Words, rounds: int = 13) -> Words:
    """Two random words for a key and a counter, each two uint32 scalars or same-shaped arrays.

    The authors report no statistical flaw from 13 rounds on; JAX's own generator uses 20.
    """
    schedule = (*key, key[0] ^ key[1] ^ _PARITY)
    left, right = counter[0] + key[0], counter[1] + key[1]
    for done in range(1, rounds + 1):
        turn = _ROTATIONS[(done - 1) % 8]
        left = lax.add(left, right)
        high = lax.shift_left(right, np.uint32(turn))
        low = lax.shift_right_logical(right, np.uint32(32 - turn))
        right = lax.bitwise_xor(lax.bitwise_or(high, low), left)
        if done % 4 == 0:
            injection = done // 4
            left = lax.add(left, schedule[injection % 3])
            right = lax.add(lax.add(right, schedule[(injection + 1) % 3]), np.uint32(injection))
    return left, right
