"""What an MDP declares to an agent, and what the agent sees at each step."""

from typing import NamedTuple

from jax import Array

from jaxbandits.components.fields import Real, Reals, static
from jaxbandits.core.spec import Spec


class Observation(NamedTuple):
    """An MDP's context. All three are int32 scalars.

    Attributes:
        state: where the agent acts now. After an episode's last step, that is the restart state.
        step: the steps done in this episode; always 0 in a continuing MDP.
        reached: where the last action led, which is what to learn a transition from. It differs
            from `state` only after a restart.
    """

    state: Array
    step: Array
    reached: Array


class MDPSpec(Spec):
    """An MDP's declaration.

    Attributes:
        states: the number of states.
        start: the probability of starting in each position.
        discount: the one that regret is measured at, if any.
        layered: whether each step of an episode has states of its own, so that
            state = step * width + position. Otherwise a position is a state.
        idle_reward: what a step pays when nothing happens. Value estimates start from it.
        terminates: whether a continuing MDP starts afresh after a step in a terminal state.
    """

    states: int = static(1)
    start: Reals = None
    discount: Real = None
    layered: bool = False
    idle_reward: Real = None
    terminates: bool = False

    @property
    def steps(self) -> int:
        """The number of values that `Observation.step` takes."""
        return self.episode_length or 1

    @property
    def width(self) -> int:
        """The number of positions: the states that one step can be in."""
        return self.states // self.steps if self.layered else self.states

    def position(self, seen: Observation) -> Array:
        return seen.state - seen.step * self.width if self.layered else seen.state

    def position_reached(self, seen: Observation) -> Array:
        return seen.reached - seen.step * self.width if self.layered else seen.reached

    def state_at(self, step: Array, position: Array) -> Array:
        return step * self.width + position if self.layered else position
