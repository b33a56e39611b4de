"""Posterior sampling for reinforcement learning."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits import priors
from jaxbandits.components.fields import Integer, Real, Reals
from jaxbandits.core.spec import Feedback
from jaxbandits.mdp import bellman
from jaxbandits.mdp.agents.planning import Experience, Knowledge
from jaxbandits.mdp.agents.posterior import BayesianPlanner
from jaxbandits.numerics.random import Rng

_TOLERANCE = 1e-3  # a sampled model is further than this from the truth for a million steps


class Epoch(NamedTuple):
    """The steps that one draw is kept for."""

    start: Array
    length: Array


class PSRL(BayesianPlanner):
    """Draws an MDP from the posterior, and follows its optimal policy for an episode.

    Strens (2000); Osband, Russo and Van Roy (2013). In a continuing MDP it keeps its kth draw for
    k steps. That is the schedule of Ouyang, Gagrani, Nayyar and Jain (2017), without their extra
    draws when a pair's visits double, so that all trials plan together.
    See `BayesianPlanner` for the priors.

    Attributes:
        discount: by default the environment's, or else none: the total or the average reward.
        replan_every: in a continuing MDP, draw at this fixed interval instead.
    """

    transition_prior: Reals | priors.Dirichlet = None
    reward_prior: priors.Prior | None = None
    noise_std: Real = None
    discount: Real = None
    replan_every: Integer = None

    def prepare(self) -> Self:
        discount = self.spec.discount if self.discount is None else self.discount
        return super().prepare().evolve(discount=discount)

    def model(self, experience: Experience, rng: Rng) -> tuple[Array, Array]:
        return self.posterior.sample_transitions(experience, rng), self.posterior.sample_rewards(
            experience, rng
        )

    def backup(self, model: tuple[Array, Array], ahead: Array, left: Array | None) -> Array:
        transitions, rewards = model
        return rewards + bellman.expectation(transitions, ahead)

    def tolerance(self, experience: Experience) -> Real:
        return _TOLERANCE

    def first_schedule(self) -> Epoch:
        return Epoch(jnp.int32(0), jnp.int32(1))

    def next_schedule(self, schedule: Epoch, experience: Experience) -> Epoch:
        return Epoch(experience.t, schedule.length + 1)

    def is_due(self, state: Knowledge, feedback: Feedback) -> Array:
        if self.replan_every is not None:
            return super().is_due(state, feedback)
        return state.experience.t - state.schedule.start >= state.schedule.length
