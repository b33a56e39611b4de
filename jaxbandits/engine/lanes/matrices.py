"""Rules for factorisations and linear solves.

Before JAX 0.11.2, a CPU call on a batch of matrices divides it among XLA's threads and blocks one
of them until the others are done. With a call on each core, none is left to do the work.
"""

import itertools
import math
from typing import Any

from jax import Array, lax
from jax.extend.core import JaxprEqn

from jaxbandits.engine.lanes.interpreter import Lanes, Value, wrap
from jaxbandits.engine.lanes.rules import rule
from jaxbandits.numerics.primitives import bind

_FACTORISATIONS = """
    cholesky eig eigh geqp3 geqrf hessenberg householder_product lu ormqr qr schur svd
    triangular_solve tridiagonal
"""
_SETTINGS = """
    algorithm compute_left_eigenvectors compute_right_eigenvectors compute_schur_vectors compute_uv
    conjugate_a enable_eigvec_derivs full_matrices implementation left left_side lower
    perturb_singular pivoting select_callable sort_eig_vals sort_eigenvalues subset_by_index
    transpose transpose_a unit_diagonal use_magma
"""


@rule(*_FACTORISATIONS.split(), "tridiagonal_solve", understands=_SETTINGS, shared=True)
def _one_matrix_at_a_time(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> Any:
    if lanes.batches_matrices:
        return NotImplemented
    batched = any(value.batched for value in inputs)
    matrix = inputs[-1 if eqn.primitive.name == "tridiagonal_solve" else 0]
    batch = (lanes.width,) * batched + matrix.shape[:-2]

    def stacked(value: Value) -> Array:
        array = value.array
        if batched:
            last = len(value.shape)
            array = lax.transpose(lanes.broadcast(value), (last, *range(last)))
        return array.reshape(math.prod(batch), *array.shape[len(batch) :])

    def restored(array: Array) -> Array:
        array = array.reshape(*batch, *array.shape[1:])
        return lax.transpose(array, (*range(1, array.ndim), 0)) if batched else array

    outputs = lax.map(lambda operands: bind(eqn, *operands), list(map(stacked, inputs)))
    return wrap(list(map(restored, outputs)), [batched] * len(outputs))


@rule("custom_linear_solve", understands="const_lengths jaxprs", shared=True)
def _linear_solve(lanes: Lanes, eqn: JaxprEqn, inputs: list[Value]) -> list[Value]:
    """Only its solver runs; the other functions serve derivatives."""
    lengths, operands = eqn.params["const_lengths"], iter(inputs)
    constants = lengths._make(list(itertools.islice(operands, length)) for length in lengths)
    outputs = lanes.run(eqn.params["jaxprs"].solve, [*constants.solve, *operands])
    batched = [any(value.batched for value in inputs)] * len(outputs)
    return wrap(lanes.arrays(outputs, batched), batched)
