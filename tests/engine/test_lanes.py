"""One-trial code on a tile gives what `jax.vmap` gives."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandits.engine.backend import CPU
from jaxbandits.engine.lanes import Lanes, TrialFunction

WIDTH = 8


def shapes(m, v, i):
    stacked = jnp.stack([v, v * i], 1)
    joined = jnp.concatenate([m, v[None]])
    return (
        m.T * v[:, None],
        joined[::2, 1:].ravel(),
        stacked,
        jnp.pad(v, (1, 2), constant_values=3.0),
        list(m)[1],
    )


def reductions(m, v, i):
    long = jnp.tile(v, 9)
    extremes = m.max(0), m.min(), jnp.argmax(m, 1), jnp.argmin(long), jnp.argmax(v > 0)
    return m.sum(1), long.sum(), (m > 0).any(0), (v > -1).all(), m.prod(0), extremes


def products(m, v, i):
    return (
        m @ v,
        m @ m.T,
        jnp.einsum("ij,ij->i", m, m * v[None]),
        jnp.outer(v, m[0]),
        jnp.tile(v, 7) @ jnp.tile(v, 7),
    )


def reads(m, v, i):
    return (
        v[i],
        m[i],
        m[:, i],
        m[i, i + 1],
        v[i + 9],
        v[-i],
        lax.dynamic_slice(v, [i], [3]),
        v[jnp.stack([i, 0])],
    )


def writes(m, v, i):
    single = (
        v.at[i].set(9),
        v.at[i].add(m[0, 0]),
        v.at[i + 4].max(0.1),
        v.at[i + 4].add(1, mode="clip"),
    )
    rows = (
        m.at[i].set(v),
        m.at[:, i].multiply(m[:, 0]),
        m.at[i, i + 1].add(v[0]),
        m.at[i + 2].set(v),
    )
    return (
        single,
        rows,
        lax.dynamic_update_slice(v, m[0, :3], [i * 3]),
        v.at[jnp.stack([i, i])].add(1),
    )


def control(m, v, i):
    branch = lax.cond(i > 1, lambda: (v * 2, 1), lambda: (m[0], 2))
    never = lax.cond(v[0] > 99, lambda: v * jnp.nan, lambda: v)
    switch = lax.switch(i, [lambda: v, lambda: -v, lambda: m[1]])
    uneven = lax.while_loop(lambda c: c[0] < i, lambda c: (c[0] + 1, c[1] * v), (0, m[0]))
    spreading = lax.fori_loop(0, 3, lambda n, c: (c[1] + n, c[2], v[n]), (0.0, 0.0, 0.0))
    scan = lax.scan(lambda c, row: (c + row @ v, (c, row)), 0.0, m, reverse=True)
    return branch, never, switch, uneven, spreading, scan


def matrices(m, v, i):
    square = m @ m.T + jnp.eye(4)
    several = jnp.stack([square, square + i * jnp.eye(4)])
    factors = jnp.linalg.cholesky(several), jnp.linalg.eigvalsh(several), abs(jnp.linalg.qr(m.T)[1])
    return factors, jnp.linalg.solve(square, v[:4]), jnp.linalg.inv(several)


def left_to_vmap(m, v, i):
    noise = jax.random.normal(jax.random.fold_in(jax.random.key(0), i), (2,))
    return jnp.sort(v), jnp.cumsum(m, 1), noise, jax.nn.relu(v), v[::-1]


FUNCTIONS = [
    shapes,
    reductions,
    products,
    reads,
    writes,
    control,
    pytest.param(matrices, marks=pytest.mark.engine),
    left_to_vmap,
]
PATTERNS = [
    (True, True, True),
    (False, False, False),
    (False, False, True),
    (True, True, False),
    (False, True, False),
]
BY_MASK = dataclasses.replace(CPU.lanes, width=WIDTH)
BY_ADDRESS = dataclasses.replace(BY_MASK, longest_chain=2, largest_mask=1, batches_matrices=False)
BY_SCATTER = Lanes(WIDTH, longest_chain=2, largest_mask=1)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_tile_equals_vmap(function):
    rng = np.random.default_rng(0)
    batched = (
        rng.normal(size=(4, 6, WIDTH)).astype(np.float32),
        rng.normal(size=(6, WIDTH)).astype(np.float32),
        np.array([2, 0, 1, 3, 2, 1, 0, 3], np.int32),
    )
    traced = TrialFunction(function, *(x[..., 0] for x in batched))

    def both_ways(*batched):
        pairs = []
        for lanes, varying in itertools.product([BY_MASK, BY_ADDRESS, BY_SCATTER], PATTERNS):
            arguments = tuple(
                x if own else x[..., 0] for x, own in zip(batched, varying, strict=True)
            )
            axes = tuple(-1 if own else None for own in varying)
            plain = jax.vmap(function, axes, -1, axis_size=WIDTH)
            pairs.append((traced.on_tile(lanes, arguments, varying, True), plain(*arguments)))
        return pairs

    for ours, theirs in jax.jit(both_ways, compiler_options=dict(CPU.options))(*batched):
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, rtol=2e-5, atol=1e-5), ours, theirs
        )


def test_what_no_trial_reaches_stays_shared():
    def step(noise, carry):
        clock, late, own = carry
        return clock + 1, lax.cond(clock > 3, lambda: own, lambda: late), own + noise

    traced = TrialFunction(step, 0.0, (0, 0.0, 0.0))
    assert traced.settled(True, False) == (False, True, True)
