"""The engine stores what XLA would repeat, in code that says nothing of storing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandits.engine.backend import CPU
from jaxbandits.engine.lanes import TrialFunction, storing
from jaxbandits.engine.lanes.graph import Graph
from jaxbandits.numerics.threefry import threefry

pytestmark = pytest.mark.engine

WORD, ARMS = jnp.uint32(0), jnp.zeros(5)
XORS = 15  # in one copy of the generator: one a round, and two for its key


def stored(function, *arguments):
    """The primitives whose results are stored, when every argument is batched."""
    graph = Graph(jax.make_jaxpr(function)(*arguments))
    positions = storing.stored(graph, [True] * len(arguments), CPU.lanes.largest_mask)
    return [graph.nodes[position].eqn.primitive.name for position in sorted(positions)]


def compiled(function, argument):
    traced, lanes = TrialFunction(function, argument), CPU.lanes
    arrays = [jnp.zeros((*argument.shape, lanes.width), argument.dtype)]

    def run(*given):
        return lanes.kernel(lambda: traced.on_tile(lanes, given, (True,), True))

    return jax.jit(run, compiler_options=dict(CPU.options)).lower(*arrays).compile().as_text()


def words(key):
    return threefry((key, key + 1), (key + 2, key + 3))


def test_a_draw_that_many_results_need_is_computed_once(monkeypatch):
    def step(key):
        word = jax.jit(words)(key)[1]
        return [word >> shift for shift in range(1, 7)]

    assert compiled(step, WORD).count(" xor(") == XORS
    monkeypatch.setattr(storing, "stored", lambda *_: set())
    assert compiled(step, WORD).count(" xor(") > XORS  # so it is the pass that does it


def test_a_generator_whose_two_words_part_ways_is_stored_only_at_its_end():
    def step(key):
        return [word >> shift for word in words(key) for shift in range(1, 7)]

    assert 1 <= len(stored(step, WORD)) <= 2


def test_cheap_work_and_work_for_one_fusion_are_not_stored():
    def rejoins(x):
        costly = jnp.exp(x)
        return (costly + 1) * (costly - 1)

    assert stored(lambda x: ((x + 1) * 2, (x + 1) * 3), ARMS) == []
    assert stored(rejoins, ARMS) == []
    assert stored(lambda x: (jnp.exp(x) * 2, jnp.exp(x) * 3), ARMS) == ["exp"]


def test_costly_work_is_stored_before_a_broadcast():
    assert stored(lambda x: jnp.log(x)[:, None] * x[None], ARMS) == ["log"]


def test_a_table_is_not_stored_for_the_sake_of_a_few_reads():
    def step(table, row):
        logs = jnp.log(table)
        return [lax.dynamic_index_in_dim(logs, row + i) for i in range(3)]

    assert stored(step, jnp.zeros(1000), jnp.int32(0)) == ["dynamic_slice"] * 3


def test_a_long_run_of_slow_functions_is_cut():
    def chain(function, x):
        for _ in range(7):
            x = function(x)
        return x

    assert stored(lambda x: chain(jnp.tanh, x), ARMS) == ["tanh"] * 2
    assert stored(lambda x: chain(lambda x: chain(jnp.square, x), x), ARMS) == []


def test_a_reader_before_a_maximum_shares_its_bits():
    def step(x):
        scores = x * 0.37 + 1.3
        return scores + 1, jnp.max(scores.reshape(1, -1))

    assert compiled(step, ARMS).count(" multiply(") == 1


def test_only_identical_operations_are_merged():
    def step(x):
        jnp.sin(x)
        return x * 0.0, x * -0.0, x**2, x**3, jax.jit(lambda x: x**3)(x)

    graph = Graph(jax.make_jaxpr(step)(np.float32(1)))
    assert len(graph.nodes) == len(set(graph.outputs)) == 4
