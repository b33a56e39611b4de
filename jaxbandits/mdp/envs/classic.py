"""Small MDPs from the literature on exploration. Each is continuing unless it has episodes."""

import numpy as np

from jaxbandits.components.fields import Real, static
from jaxbandits.mdp.envs.base import Length
from jaxbandits.mdp.envs.fixed import FixedMDP
from jaxbandits.mdp.envs.outcomes import Outcomes

# The chances that swimming right goes back, stays and advances: in the first, middle, last states.
_CURRENTS = {
    "osband": ((0, 0.4, 0.6), (0.05, 0.6, 0.35), (0.4, 0.6, 0)),
    "strehl": ((0, 0.7, 0.3), (0.1, 0.6, 0.3), (0.7, 0.3, 0)),
}
_ROOM_CHANCES = (1.0, 0.15, 0.1, 0.05, 0.03, 0.01)
_ROOM_REWARDS = (50.0, 133.0, 300.0, 800.0, 1666.0, 6000.0)


class RiverSwim(FixedMDP):
    """A row of states. Action 0 drifts left to a small reward; action 1 swims up to a large one.

    Attributes:
        version: "osband" (Osband, Russo and Van Roy 2013) starts in the first state, pays 0.005
            for drifting there, and 1 for swimming in the last. "strehl" (Strehl and Littman 2008)
            has a stronger current, starts in state 1 or 2, pays 5 for drifting in the first state,
            and 10,000 for swimming in the last and staying there.
        episode_length, discount: see `MDP`. Strehl and Littman's has `episode_length=None`.
    """

    states: int = static(6)
    episode_length: Length = static(20)
    version: str = "osband"
    discount: Real = None

    def validate(self) -> None:
        super().validate()
        self.require("version", lambda v: v in tuple(_CURRENTS), "must be 'osband' or 'strehl'")
        least = 2 if self.version == "osband" else 3
        self.require("states", lambda n: n >= least, f"must be at least {least}")

    def outcomes(self) -> Outcomes:
        count, (first, middle, last) = self.states, _CURRENTS[self.version]
        probabilities, rewards = np.zeros((2, count, 2, 3))
        probabilities[:, 0, 0] = 1
        probabilities[:, 1] = middle
        probabilities[0, 1], probabilities[-1, 1] = first, last
        if self.version == "osband":
            rewards[0, 0], rewards[-1, 1] = 0.005, 1
        else:
            rewards[0, 0], rewards[-1, 1, 1] = 5, 10_000
        successors = np.clip(np.arange(count)[:, None, None] + np.arange(-1, 2), 0, count - 1)
        return Outcomes.of(probabilities, successors, rewards)

    def start_probabilities(self) -> np.ndarray:
        starts = [0] if self.version == "osband" else [1, 2]
        return np.bincount(starts, minlength=self.states) / len(starts)


class Chain(FixedMDP):
    """Action 0 goes forward, and pays 10 in the last state; action 1 pays 2 and goes to the start.

    With probability `slip` the other action happens (Dearden, Friedman and Russell 1998).
    """

    states: int = static(5)
    slip: Real = 0.2
    episode_length: Length = static(None)
    discount: Real = None

    def validate(self) -> None:
        super().validate()
        self.require("states", lambda n: n >= 2, "must be at least 2")
        self.require_probability("slip")

    def outcomes(self) -> Outcomes:
        state, last = np.arange(self.states), self.states - 1
        successors = np.stack([np.minimum(state + 1, last), 0 * state], -1)
        rewards = np.stack([10 * (state == last), 2 + 0 * state], -1)
        probabilities = np.where(np.eye(2), 1 - self.slip, self.slip)
        return Outcomes.of(probabilities, successors[:, None], rewards[:, None])


class DoubleLoop(FixedMDP):
    """Two deterministic five-step loops from state 0 (Dearden, Friedman and Russell 1998).

    Action 0 enters states 1 to 4, which pay 1 whatever is done. Action 1 enters states 5 to 8,
    which pay 2, but in 5 to 7 action 0 goes back to the start.
    """

    episode_length: Length = static(None)
    discount: Real = None

    def outcomes(self) -> Outcomes:
        successors = np.array([[1, 2, 3, 4, 0, 0, 0, 0, 0], [5, 2, 3, 4, 0, 6, 7, 8, 0]])
        rewards = np.array([0, 0, 0, 0, 1, 0, 0, 0, 2])
        return Outcomes.of(1.0, successors.T[..., None], rewards[:, None, None])


class SixArms(FixedMDP):
    """A hub and six rooms, which pay more the harder they are to enter (Strehl and Littman 2008).

    From the hub, state 0, action i reaches room i + 1 with probability 1, .15, .1, .05, .03, .01.
    There action i stays and pays 50, 133, 300, 800, 1666, 6000, and the others go back to the hub;
    but in the first room only action 4 goes back.
    """

    episode_length: Length = static(None)
    discount: Real = None

    def outcomes(self) -> Outcomes:
        stays = np.eye(6)
        stays[0] = np.arange(6) != 4
        arrives = np.vstack([_ROOM_CHANCES, stays])
        rooms = np.vstack([np.arange(1, 7), np.arange(1, 7).repeat(6).reshape(6, 6)])
        pays = np.vstack([np.zeros(6), stays * np.array(_ROOM_REWARDS)[:, None]])
        return Outcomes.of(
            np.stack([arrives, 1 - arrives], -1), np.stack([rooms, 0 * rooms], -1), pays[..., None]
        )
