"""Any policy, once for each of a finite set of contexts."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.core import arms
from jaxbandits.core.errors import RefusalError
from jaxbandits.core.fields import PyTree
from jaxbandits.core.random import Rng
from jaxbandits.core.spec import Feedback
from jaxbandits.policies.wrapper import PolicyWrapper


class PerContext(PolicyWrapper):
    """A separate copy of `policy` for each context (Sutton and Barto 2018, section 2.9).

    A copy counts only its own context's steps, and is told the whole run's horizon.
    """

    def prepare(self) -> Self:
        if self.spec.contexts is None:
            raise RefusalError(
                f"{self} needs a finite set of contexts, and this environment declares none: use "
                "envs.Contexts, or for real-valued features a policy such as policies.LinUCB."
            )
        return self.evolve(policy=self.policy.bind(self.spec.evolve(contexts=None)))

    def init(self, rng: Rng) -> PyTree:
        assert self.spec.contexts is not None
        return lax.map(lambda n: self.policy.init(rng.fold(n)), jnp.arange(self.spec.contexts))

    def select(self, state: PyTree, context: Array, rng: Rng) -> Array:
        return self.policy.select(_copy(state, context), None, rng)

    def note(self, state: PyTree, context: Array, action: Array) -> PyTree:
        return self.policy.note(_copy(state, context), None, action)

    def update(self, state: PyTree, feedback: Feedback, rng: Rng) -> PyTree:
        context, plain = feedback.context, feedback._replace(context=None, next_context=None)
        after = self.policy.update(_copy(state, context), plain, rng)
        return jax.tree.map(lambda whole, part: arms.put(whole, context, part), state, after)


def _copy(state: PyTree, context: Array) -> PyTree:
    return jax.tree.map(lambda x: arms.take(x, context), state)
