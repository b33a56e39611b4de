"""A grid world drawn as text."""

from collections.abc import Sequence

import numpy as np

from jaxbandits.components.fields import Real, static
from jaxbandits.mdp.envs.base import Length
from jaxbandits.mdp.envs.fixed import FixedMDP
from jaxbandits.mdp.envs.outcomes import Outcomes

_MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
# Sutton and Barto 2018, figure 8.2.
_MAZE = (".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", ".........")


class GridWorld(FixedMDP):
    """Actions 0 to 3 go up, right, down and left; a move into a wall or an edge stays put.

    Entering a goal or a pit pays its reward and leads straight back to the start. The states are
    the start and the open cells, numbered in reading order.

    Attributes:
        layout: rows of `.` (open), `#` (wall), `S` (the start), `G` (goal) and `X` (pit); by
            default Sutton and Barto's Dyna maze.
        slip: the probability of moving at right angles to the action, half of it to each side.
        step_reward: for any other move.
        episode_length, discount: see `MDP`.
    """

    layout: Sequence[str] = _MAZE
    slip: Real = 0.0
    goal_reward: Real = 1.0
    pit_reward: Real = -1.0
    step_reward: Real = 0.0
    episode_length: Length = static(None)
    discount: Real = None

    def validate(self) -> None:
        super().validate()
        self.require(
            "layout",
            lambda rows: (
                isinstance(rows, tuple)
                and all(isinstance(row, str) for row in rows)
                and len(set(map(len, rows))) == 1
            ),
            "must be a list of strings of one length",
        )
        self.require(
            "layout", lambda rows: set("".join(rows)) <= set(".#SGX"), "may hold .#SGX only"
        )
        self.require("layout", lambda rows: "".join(rows).count("S") == 1, "must have one S")
        self.require_probability("slip")
        self.require_finite("goal_reward", "pit_reward", "step_reward")

    def outcomes(self) -> Outcomes:
        grid = np.pad([list(row) for row in self.layout], 1, constant_values="#")
        standing = np.isin(grid, [".", "S"])
        numbers = np.cumsum(standing).reshape(grid.shape) - 1
        own = numbers[standing][:, None]
        target = tuple(np.moveaxis(np.argwhere(standing)[:, None] + _MOVES, -1, 0))
        met = grid[target]
        successors = np.select([standing[target], met == "#"], [numbers[target], own], self._start)
        payoffs = [self.goal_reward, self.pit_reward]
        rewards = np.select([met == "G", met == "X"], payoffs, self.step_reward)
        chances = np.array([1 - self.slip, self.slip / 2, 0, self.slip / 2])
        probabilities = chances[(np.arange(4) - np.arange(4)[:, None]) % 4]
        return Outcomes.of(probabilities, successors[:, None], rewards[:, None])

    def start_probabilities(self) -> np.ndarray:
        return np.roll(super().start_probabilities(), self._start)

    @property
    def _start(self) -> int:
        return "".join(self.layout).partition("S")[0].count(".")
