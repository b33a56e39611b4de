"""Rules for calls, loops and branches. A branch that no trial of the tile takes is skipped."""

import functools

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn

from jaxbandits.core.primitives import CALLS, loop_of
from jaxbandits.engine.lanes import dependence
from jaxbandits.engine.lanes.interpreter import Lanes, Value, wrap
from jaxbandits.engine.lanes.rules import rule

# All but the function concern derivatives, memory and placement, and none changes a value.
_CALL_SETTINGS = """
    bwd call_jaxpr compiler_options_kvs ctx_mesh differentiated donated_invars fwd_jaxpr_thunk
    in_layouts in_shardings inline jaxpr jvp_jaxpr_fun keep_unused name num_consts out_layouts
    out_shardings out_trees policy prevent_cse symbolic_zeros
"""
_rule = functools.partial(rule, shared=True, empty=True)


def _marks(values: list[Value]) -> list[bool]:
    return [value.varies for value in values]


def _select(chosen: Array, new: list[Array], old: list[Array]) -> list[Array]:
    pairs = zip(new, old, strict=True)
    return [lax.select(jnp.broadcast_to(chosen, a.shape), a, b) for a, b in pairs]


@_rule(*CALLS, understands=_CALL_SETTINGS)
def _call(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> list[Value]:
    return lanes.run(eqn.params[CALLS[eqn.primitive.name]], inputs)


@_rule("name", understands="name")
def _label(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> list[Value]:
    return inputs


@_rule("optimization_barrier")
def _barrier(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> list[Value]:
    return [Value(lanes.barrier(value.array), value.varies) for value in inputs]


@_rule("cond", understands="branches")
def _cond(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> list[Value]:
    (index, *operands), branches = inputs, eqn.params["branches"]
    varying = dependence.reached_by(eqn, _marks(inputs))

    def run(branch: ClosedJaxpr) -> list[Array]:
        # Copies, since a barrier placed inside one branch must not leak out of it.
        own = wrap([value.array for value in operands], _marks(operands))
        return lanes.arrays(lanes.run(branch, own), varying)

    if not index.varies:
        return wrap(lax.switch(index.array, [functools.partial(run, b) for b in branches]), varying)

    def overlay(chosen: Array, branch: ClosedJaxpr, old: list[Array]) -> list[Array]:
        return _select(chosen, run(branch), old)

    outputs = run(branches[0])
    for number, branch in enumerate(branches[1:], 1):
        chosen = lanes.barrier(index.array == number)
        outputs = lax.cond(chosen.any(), functools.partial(overlay, chosen, branch), list, outputs)
    return wrap(outputs, varying)


@_rule("while", understands="body_jaxpr body_nconsts cond_jaxpr cond_nconsts")
def _while(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> list[Value]:
    arrays, marks = [value.array for value in inputs], _marks(inputs)
    tested = eqn.params["cond_nconsts"]
    fixed = tested + eqn.params["body_nconsts"]
    varying = dependence.reached_by(eqn, marks)
    _, uneven = dependence.while_marks(eqn, marks)

    def going(carry: list[Array]) -> Array:
        operands = wrap(arrays[:tested] + carry, marks[:tested] + varying)
        return jnp.asarray(lanes.run(eqn.params["cond_jaxpr"], operands)[0].array)

    def turn(carry: list[Array]) -> list[Array]:
        operands = wrap(arrays[tested:fixed] + carry, marks[tested:fixed] + varying)
        after = lanes.arrays(lanes.run(eqn.params["body_jaxpr"], operands), varying)
        return _select(lanes.barrier(going(carry)), after, carry) if uneven else after

    first = lanes.arrays(inputs[fixed:], varying)
    return wrap(lax.while_loop(lambda carry: going(carry).any(), turn, first), varying)


@_rule("scan", understands="ft_in ft_out jaxpr length num_carry num_consts reverse unroll")
def _scan(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> list[Value]:
    loop = loop_of(eqn)
    marks = dependence.settled(loop, _marks(inputs))
    varying = dependence.reached_by(eqn, _marks(inputs))
    arrays, sliced = lanes.arrays(inputs, marks), loop.constants + loop.carried

    def turn(carry: list[Array], slices: list[Array]) -> tuple[list[Array], list[Array]]:
        operands = wrap(arrays[: loop.constants] + carry + slices, marks)
        outputs = lanes.arrays(lanes.run(loop.body, operands), varying)
        return outputs[: loop.carried], outputs[loop.carried :]

    options = {name: eqn.params[name] for name in ("length", "reverse", "unroll")}
    carry, stacked = lax.scan(turn, arrays[loop.constants : sliced], arrays[sliced:], **options)
    return wrap(carry + stacked, varying)
