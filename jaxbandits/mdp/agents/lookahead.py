"""What the agents that look ahead over their own future beliefs share."""

from typing import Any, Self, cast

import numpy as np

from jaxbandits import priors
from jaxbandits.core.errors import RefusalError
from jaxbandits.core.fields import Real, derived
from jaxbandits.mdp.agents.posterior import BayesianAgent


class LookaheadAgent(BayesianAgent):
    """Seeks the highest expected reward over the rest of the run, past the ends of episodes too.

    See `BayesianAgent` for the priors. Subclasses declare these fields as well.

    Attributes:
        reward_prior: by default Beta(1, 1) where rewards are bounded.
        rewards: the rewards, if they are known: `[states, actions]`, or with a last axis of next
            states. Only the transitions are then learned.
        discount: by default the environment's, or 1.
    """

    rewards = cast(Any, None)
    several_starts: bool = derived(static=True)

    def validate(self) -> None:
        super().validate()
        self.require_normal_or_beta()
        self.require_finite("rewards")
        for name in ("reward_prior", "noise_std"):
            self.require(name, lambda _: self.rewards is None, "contradicts rewards: give one")

    def default_reward_prior(self, noise_std: Real) -> priors.Prior:
        if self.spec.reward_range is not None and self.noise_std is None:
            return priors.Beta(1.0, 1.0)
        return super().default_reward_prior(noise_std)

    def prepare(self) -> Self:
        spec = self.spec
        shape = (spec.states, spec.arms, spec.width)
        self.require(
            "rewards",
            lambda r: np.shape(r) in (shape, shape[:2]),
            f"must have shape {shape[:2]} or {shape}",
        )
        if spec.episode_length is not None and spec.start is None:
            raise RefusalError(f"{self} needs to know where episodes begin: declare MDPSpec.start.")
        declared = 1.0 if spec.discount is None else spec.discount
        several = spec.episode_length is not None and np.count_nonzero(spec.start) > 1
        agent = super().prepare().evolve(several_starts=bool(several))
        if self.rewards is not None:
            known = self.rewards.reshape(*shape[:2], -1)
            agent = agent.evolve(rewards=(known - agent.origin) / agent.unit)
        return agent.evolve(discount=declared if self.discount is None else self.discount)
