"""A multilayer perceptron with rectified linear units."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.linalg import dot
from jaxbandits.numerics.random import Rng


class Layer(NamedTuple):
    weights: Array  # [inputs, outputs]
    biases: Array

    def __call__(self, x: Array) -> Array:
        product = dot(x, self.weights)
        return product + jnp.broadcast_to(self.biases, product.shape)


class Network(NamedTuple):
    """Its methods take one input, or one a row."""

    hidden: tuple[Layer, ...]
    output: Layer

    @classmethod
    def start(cls, sizes: Sequence[int], outputs: int, rng: Rng) -> Self:
        """He's initialisation for `sizes`, the input's first. All outputs start tied, at 0."""
        hidden = tuple(
            Layer(math.sqrt(2 / shape[0]) * rng.fork(depth).normal(shape), jnp.zeros(shape[1]))
            for depth, shape in enumerate(itertools.pairwise(sizes))
        )
        return cls(hidden, Layer(jnp.zeros((sizes[-1], outputs)), jnp.zeros(outputs)))

    def represent(self, x: Array) -> Array:
        """The last hidden layer."""
        for layer in self.hidden:
            x = jax.nn.relu(layer(x))
        return x

    def predict(self, x: Array) -> Array:
        return self.output(self.represent(x))
