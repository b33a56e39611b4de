"""Thompson sampling, and its top-two form."""

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import log_ndtr

from jaxbandits import priors
from jaxbandits.core import arms
from jaxbandits.core.fields import Integer, PyTree, Real
from jaxbandits.core.random import Rng
from jaxbandits.policies import selection
from jaxbandits.policies.bayesian import BayesianPolicy


class Thompson(BayesianPolicy):
    """Draws each arm's mean from its posterior and plays the highest draw (Thompson 1933).

    See `BayesianPolicy` for the fields, and the prior's class for its update.
    """

    prior: priors.Prior | None = None
    noise_std: Real = None

    def select(self, state: PyTree, context: PyTree, rng: Rng) -> Array:
        return arms.argmax(self.model.scores(state, rng), rng)


class TopTwoThompson(BayesianPolicy):
    """Thompson's choice with probability `beta`; otherwise it redraws until another arm wins.

    Russo (2016). It is made to find the best arm quickly, and its regret is linear.

    The paper's redrawing takes ever longer as the posterior sharpens. Here, after `redraws`
    failures, the challenger is drawn in proportion to its probability of beating the leader, under
    a normal approximation. See `BayesianPolicy` for the other fields.
    """

    prior: priors.Prior | None = None
    beta: Real = 0.5
    redraws: Integer = 32
    noise_std: Real = None

    def validate(self) -> None:
        super().validate()
        self.require_probability("beta")
        self.require("redraws", lambda n: n >= 0, "must be at least 0")

    def select(self, state: PyTree, context: PyTree, rng: Rng) -> Array:
        leader = arms.argmax(self.model.scores(state, rng), rng)
        if self.spec.arms == 1:
            return leader
        challenged = rng.fork("coin").uniform() >= self.beta

        def pending(carry: tuple[Array, Array]) -> Array:
            return challenged & (carry[0] == leader) & (carry[1] < self.redraws)

        def redraw(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            fresh = rng.fold(carry[1])
            return arms.argmax(self.model.scores(state, fresh), fresh), carry[1] + 1

        winner, _ = lax.while_loop(pending, redraw, (leader, jnp.int32(0)))
        rival = self._likely_rival(state, leader, rng.fork("rival"))
        return jnp.where(challenged & (winner == leader), rival, winner)

    def _likely_rival(self, state: PyTree, leader: Array, rng: Rng) -> Array:
        centre, scale = self.model.posterior_spread(state)
        spread = jnp.hypot(scale, arms.take(scale, leader))
        lead = arms.take(centre, leader) - centre
        z = jnp.where((spread < jnp.inf) & (lead != 0), lead / spread, 0)
        logs = arms.put(log_ndtr(-jnp.clip(z, -1e9, 1e9)), leader, -jnp.inf)
        return selection.softmax(logs, 1.0, rng)
