"""Exact dynamic programming over the beliefs of a Bayes-adaptive MDP (Duff 2002)."""

from typing import NamedTuple

import numpy as np

from jaxbandits.components.errors import RefusalError
from jaxbandits.mdp.spec import MDPSpec

_LARGEST = 4_000_000  # edges between beliefs
_LONGEST = 10_000  # steps
_TIE = 1e-12


class BayesAdaptiveMDP(NamedTuple):
    """An outcome is a next position and a signal, which is the reward's if that is learned."""

    spec: MDPSpec
    concentration: np.ndarray  # [states, actions, positions]
    signal_prior: np.ndarray  # [states, actions, signals]: Dirichlet concentrations
    rewards: np.ndarray  # [states, actions, positions, signals]
    discount: float


class BeliefGraph(NamedTuple):
    """A belief is a set of counts. A node is a belief and a position that can go with it."""

    action_values: np.ndarray  # [nodes, actions]
    beliefs: np.ndarray  # [nodes, actions, positions * signals]: after each outcome
    nodes: np.ndarray  # [beliefs, positions]


class _Level(NamedTuple):
    """The nodes after a number of steps; beliefs are numbered within their level."""

    belief: np.ndarray
    position: np.ndarray
    chances: np.ndarray  # [nodes, actions, positions, signals]
    children: np.ndarray  # the same shape
    beliefs: int


def solve(problem: BayesAdaptiveMDP) -> BeliefGraph:
    """Optimal action values at every belief that can arise within the horizon."""
    spec, levels = problem.spec, _enumerate(problem)
    first_belief = np.cumsum([0] + [level.beliefs for level in levels])
    first_node = np.cumsum([0] + [len(level.belief) for level in levels])
    nodes = np.zeros((first_belief[-1] + 1, spec.width), np.int32)
    ahead, columns, edges = np.zeros((1, spec.width)), [], []
    for t, level in reversed(list(enumerate(levels))):
        if _restarts_after(spec, t):
            ahead = np.repeat(ahead @ spec.start[:, None], spec.width, 1)
        later = ahead[level.children, np.arange(spec.width)[:, None]]
        rewards = problem.rewards[_states(spec, t, level.position)]
        values = (level.chances * (rewards + problem.discount * later)).sum((2, 3))
        ahead = np.zeros((level.beliefs, spec.width))
        ahead[level.belief, level.position] = values.max(1)
        own = first_node[t] + np.arange(len(values))
        nodes[first_belief[t] + level.belief, level.position] = own
        columns.append(values)
        edges.append(first_belief[t + 1] + level.children.reshape(len(values), spec.arms, -1))
    return BeliefGraph(np.concatenate(columns[::-1]), np.concatenate(edges[::-1]), nodes)


def advantages(action_values: np.ndarray) -> np.ndarray:
    """Each value less the best, and exactly 0 where only rounding parts them."""
    gaps = action_values - action_values.max(1, keepdims=True)
    return gaps * (-gaps > _TIE * abs(action_values).max(1, keepdims=True))


def _enumerate(problem: BayesAdaptiveMDP) -> list[_Level]:
    spec, levels, total = problem.spec, [], 0
    actions, width, signals = problem.rewards.shape[1:]
    split, fan = problem.concentration.size, actions * width * signals
    counts = np.zeros((1, split + problem.signal_prior.size), np.int16)
    starts = np.arange(width) if spec.start is None else np.flatnonzero(spec.start)
    belief, position = 0 * starts, starts
    # Equal counts are found by a 64-bit hash, which is linear so that one more count is one sum.
    codes = np.random.default_rng(0).integers(2**64, size=counts.shape[1], dtype=np.uint64)
    hashes = np.zeros(1, np.uint64)

    for t in range(spec.horizon):
        total += len(belief) * fan
        least = total + (spec.horizon - 1 - t) * len(belief) * fan  # levels never shrink by much
        if least > _LARGEST or spec.horizon > _LONGEST or counts.size * fan > 100 * _LARGEST:
            raise RefusalError(
                f"An exact Bayes-adaptive plan for horizon={spec.horizon} has too many beliefs: "
                "use a shorter horizon, fewer states, known rewards, or mdp.BAMCP."
            )
        state = _states(spec, t, position)
        pair = state[:, None] * actions + np.arange(actions)
        moves = pair[..., None] * width + np.arange(width)
        signs = split + pair[..., None] * signals + np.arange(signals)
        own = belief[:, None, None]
        move = _shares(problem.concentration[state] + counts[own, moves])
        sign = _shares(problem.signal_prior[state] + counts[own, signs])
        chances = move[..., None] * sign[:, :, None]
        if t == spec.horizon - 1:
            levels.append(
                _Level(belief, position, chances, np.zeros(chances.shape, int), len(counts))
            )
            break

        keys = hashes[own][..., None] + codes[moves][..., None] + codes[signs][:, :, None]
        hashes, first, children = np.unique(keys, return_index=True, return_inverse=True)
        children = children.reshape(chances.shape)
        levels.append(_Level(belief, position, chances, children, len(counts)))
        node, action, reached, signal = np.unravel_index(first, chances.shape)
        counts, rows = counts[belief[node]], np.arange(len(first))
        counts[rows, moves[node, action, reached]] += 1
        counts[rows, signs[node, action, signal]] += 1

        possible = np.zeros((len(counts), width), bool)
        if _restarts_after(spec, t):
            possible[:, starts] = True
        else:
            possible[children, np.arange(width)[:, None]] = True
        belief, position = np.nonzero(possible)
    return levels


def _states(spec: MDPSpec, t: int, position: np.ndarray) -> np.ndarray:
    return position + spec.layered * (t % spec.steps) * spec.width


def _restarts_after(spec: MDPSpec, t: int) -> bool:
    return spec.episode_length is not None and (t + 1) % spec.steps == 0


def _shares(concentrations: np.ndarray) -> np.ndarray:
    return concentrations / concentrations.sum(-1, keepdims=True)
