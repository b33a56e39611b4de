"""Rules that turn value estimates into an action. Bandit policies and MDP agents share them."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core import arms
from jaxbandits.core.random import Rng


def epsilon_greedy(values: Array, epsilon: ArrayLike, rng: Rng) -> Array:
    """With probability epsilon any action, the greedy one included; otherwise a greedy one."""
    # Only one of the two branches is used, so they may share a random integer.
    return jnp.where(
        rng.uniform() < epsilon, rng.again().integer(len(values)), arms.argmax(values, rng)
    )


def softmax(values: Array, temperature: ArrayLike, rng: Rng) -> Array:
    """An action with probability in proportion to exp(value / temperature); temperature > 0."""
    return arms.choose(jnp.exp(-arms.shortfalls(values) / temperature), rng)


def gaussian_noise(values: Array, std: ArrayLike, rng: Rng) -> Array:
    """A greedy action, once each value has had its own Normal(0, std^2) noise added."""
    return arms.argmax(values + std * rng.normal(values.shape), rng)


def probabilities(logits: Array) -> Array:
    """The softmax of `logits`."""
    weights = jnp.exp(-arms.shortfalls(logits))
    return weights * (1 / jnp.sum(weights))
