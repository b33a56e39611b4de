"""Rules for elementwise operations and for those that only rearrange elements."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn

from jaxbandits.engine.lanes.interpreter import Lanes, Value, output_shape
from jaxbandits.engine.lanes.rules import rule
from jaxbandits.numerics.primitives import ELEMENTWISE, bind


@rule(*ELEMENTWISE, understands="accuracy new_dtype out_dtype rounding_method weak_type y")
def _elementwise(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> list[Array]:
    return bind(eqn, *(lanes.broadcast(value, output_shape(eqn)) for value in inputs))


@rule("bitcast_convert_type", understands="new_dtype")
def _bitcast(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> Any:
    same_width = output_shape(eqn) == inputs[0].shape
    return _elementwise(lanes, eqn, inputs) if same_width else NotImplemented


@rule("broadcast_in_dim", understands="broadcast_dimensions shape")
def _broadcast(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> Array:
    return lanes.broadcast(inputs[0], output_shape(eqn), eqn.params["broadcast_dimensions"])


@rule("reshape", "squeeze", understands="dimensions new_sizes")
def _reshape(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> Any:
    if eqn.primitive.name == "reshape" and eqn.params["dimensions"] is not None:
        return NotImplemented
    (value,) = inputs
    return Value(lax.reshape(value.array, (*output_shape(eqn), lanes.width)), True, value.depth)


@rule("transpose", understands="permutation")
def _transpose(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> Array:
    order = eqn.params["permutation"]
    return lax.transpose(inputs[0].array, (*order, len(order)))


@rule("slice", understands="limit_indices start_indices strides")
def _slice(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> Value:
    (value,), strides = inputs, eqn.params["strides"]
    starts, limits = (*eqn.params["start_indices"], 0), (*eqn.params["limit_indices"], lanes.width)
    return Value(
        lax.slice(value.array, starts, limits, strides and (*strides, 1)), True, value.depth
    )


@rule("unstack", understands="axis")
def _unstack(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> list[Array]:
    array, axis = inputs[0].array, eqn.params["axis"]
    return [lax.index_in_dim(array, i, axis, keepdims=False) for i in range(array.shape[axis])]


def _joined(lanes: Lanes, join: Callable[[list[Array]], Array], parts: list[Value]) -> Value:
    arrays = [lanes.broadcast(value) for value in parts]
    if not lanes.for_cpu:
        return Value(join(arrays), True, 1 + max(value.depth for value in parts))
    # Fused, a join is a branch in the loop over lanes, which LLVM then fails to vectorise.
    return Value(lanes.barrier(join(list(map(lanes.barrier, arrays)))), True)


@rule("concatenate", understands="dimension")
def _concatenate(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> Value:
    return _joined(lanes, lambda parts: lax.concatenate(parts, eqn.params["dimension"]), inputs)


@rule("stack", understands="axis")
def _stack(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> Value:
    return _joined(lanes, lambda parts: jnp.stack(parts, eqn.params["axis"]), inputs)


@rule("pad", understands="padding_config")
def _pad(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> Any:
    operand, filler = inputs
    if filler.batched:
        return NotImplemented
    return lax.pad(operand.array, filler.array, (*eqn.params["padding_config"], (0, 0, 0)))
