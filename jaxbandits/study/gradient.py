"""Tuning by policy gradient (Williams 1992; for bandit algorithms, Boutilier et al. 2020).

The gradient of the expected regret R is Cov(R, S), where S sums d log(probability) / d parameter
over a trial's actions. S is found by forward differentiation inside an ordinary policy, so the
engine runs it like any other.
"""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array
from scipy import special

from jaxbandits.components.component import find_sweeps
from jaxbandits.components.errors import RefusalError
from jaxbandits.components.fields import PyTree, Real, count_argument, derived
from jaxbandits.components.sweep import Sweep
from jaxbandits.core.grid import Grid, substitute
from jaxbandits.core.policy import Policy
from jaxbandits.core.spec import Feedback
from jaxbandits.numerics import arms
from jaxbandits.numerics.random import Rng
from jaxbandits.results import tables
from jaxbandits.results.measures import steps_run
from jaxbandits.results.setup import Setup
from jaxbandits.study.batch import run_jobs
from jaxbandits.study.job import Job
from jaxbandits.study.losses import Goal, losses_of
from jaxbandits.study.progress import ProgressBar

_NUDGE = 1e-6
_UPDATES, _SCORE = "count of updates", "score "  # no sweep can have a space in its name


class Scores(NamedTuple):
    inner: PyTree
    tangents: tuple[list[Array], ...]  # of the inner state's floats, for each parameter
    scores: tuple[Array, ...]
    updates: Array


class Scored(Policy):
    """Acts as `policy`, and reports each trial's score for each of the `nudged` policies.

    Each of those has one parameter greater by `nudge`. Their difference from `policy`, taken in
    float64 after `prepare`, carries the derivative through whatever `prepare` works out.
    """

    policy: Policy
    nudged: tuple[Policy, ...]
    nudge: Real
    directions: Any = derived()

    def prepare(self) -> Self:
        policy = self.policy.bind(self.spec)
        directions = tuple(
            [(b - a) / self.nudge for a, b in zip(_floats(policy), _floats(other), strict=True)]
            for other in (other.bind(self.spec) for other in self.nudged)
        )
        return self.evolve(policy=policy, nudged=None, directions=directions)

    def init(self, rng: Rng) -> Scores:
        def start(policy: Policy, _: None) -> PyTree:
            return jax.tree.map(jnp.asarray, policy.init(rng.again()))

        tangents = tuple(_derivative(start, (self.policy, None), d) for d in self.directions)
        zeros = (jnp.zeros(()),) * len(tangents)
        return Scores(self.policy.init(rng), tangents, zeros, jnp.int32(0))

    def select(self, state: Scores, context: PyTree, rng: Rng) -> Array:
        return self.policy.select(state.inner, context, rng)

    def note(self, state: Scores, context: PyTree, action: Array) -> PyTree:
        def log_chance(policy: Policy, inner: PyTree) -> Array:
            return jnp.log(arms.take(policy.probabilities(inner, context), action))

        scores = tuple(score for (score,) in self._derivatives(log_chance, state))
        return self.policy.note(state.inner, context, action), scores

    def update(self, state: Scores, feedback: Feedback, rng: Rng) -> Scores:
        note, scores = feedback.note
        plain = feedback._replace(note=note)

        def learn(policy: Policy, inner: PyTree) -> PyTree:
            return policy.update(inner, plain, rng.again())

        totals = jax.tree.map(jnp.add, state.scores, scores)
        tangents = self._derivatives(learn, state)
        return Scores(
            self.policy.update(state.inner, plain, rng), tangents, totals, state.updates + 1
        )

    def done(self, state: Scores) -> Array | None:
        return self.policy.done(state.inner)

    def recommend(self, state: Scores) -> PyTree:
        return self.policy.recommend(state.inner)

    def report(self, state: Scores) -> dict[str, Array]:
        return {_UPDATES: state.updates} | {f"{_SCORE}{n}": s for n, s in enumerate(state.scores)}

    def _derivatives(
        self, function: Callable[..., PyTree], state: Scores
    ) -> tuple[list[Array], ...]:
        pairs = zip(self.directions, state.tangents, strict=True)
        return tuple(_derivative(function, (self.policy, state.inner), [*d, *t]) for d, t in pairs)


def descend(
    setup: Setup,
    grid: Grid,
    goal: Goal,
    optimizer: optax.GradientTransformation,
    iterations: int,
    progress: bool | None,
) -> tuple[Policy, pd.DataFrame]:
    """The policy at the mean of the last quarter of the steps, and a row for each step."""
    iterations = count_argument("iterations", iterations)
    names = {s: name for s, name in grid.names.items() if (s.axis or name) not in grid.env_axes}
    _require_smooth(setup, names)

    def values_at(position: np.ndarray) -> dict[Sweep, float]:
        return {s: _between(s, special.expit(x)) for s, x in zip(names, position, strict=True)}

    def policy_at(position: np.ndarray) -> Policy:
        values = values_at(position)
        return substitute(setup.policy, lambda sweep: values.get(sweep, sweep))

    position, positions, rows, outcomes = np.zeros(len(names)), [], [], []
    memory = optimizer.init(jnp.asarray(position))
    for number in ProgressBar(progress, iterable=range(iterations)):
        policy, nudges = policy_at(position), position + _NUDGE * np.eye(len(position))
        scored = Scored(policy, tuple(map(policy_at, nudges)), _NUDGE)
        stage = dataclasses.replace(setup, policy=scored, trials=(number + 1) * setup.trials)
        job = Job(stage, [setup.longest], first_trial=number * setup.trials)
        data = run_jobs({"": job}, False, None)[""]
        if (data[_UPDATES] != steps_run(data)).any():
            raise RefusalError(
                "Tuning by gradient needs each action's feedback: leave optimizer out."
            )

        # Each environment has its own scores.
        found = losses_of(data, 1, goal._replace(worst_case=True))
        (losses,) = found.values
        means = losses.mean(1, keepdims=True)
        cases = [means.argmax()] if goal.worst_case else slice(None)
        scores = [data[f"{_SCORE}{n}"].values.reshape(losses.shape) for n in range(len(names))]
        slope = [float(((losses - means) * score)[cases].mean()) for score in scores]
        if not np.isfinite(slope).all():
            raise RefusalError(f"The gradient at {policy} is not finite: narrow the sweeps.")
        rows.append({names[sweep]: value for sweep, value in values_at(position).items()})
        outcomes.append(found.sign * float(means[cases].mean()))
        change, memory = optimizer.update(jnp.asarray(slope), memory, jnp.asarray(position))
        position = position + np.asarray(change)
        positions.append(position)
    changes = tables.renamed(names.values(), (found.name, "iteration"))
    search = pd.DataFrame(rows).rename(columns=changes).assign(**{found.name: outcomes})
    settled = np.mean(positions[-max(iterations // 4, 1) :], 0)
    return policy_at(settled), search.rename_axis("iteration")


def _require_smooth(setup: Setup, tuned: Collection[Sweep]) -> None:
    if setup.trials < 2:
        raise RefusalError("A gradient needs at least two trials, and thousands to be of use.")
    smooth = getattr(setup.policy, "differentiable", ())
    for path, sweep in find_sweeps(setup.policy):
        if not any(source in tuned for source in sweep.sources):
            continue
        if not path or path[0] not in smooth:
            raise RefusalError(
                f"{type(setup.policy).__name__}'s choices are not smooth in {'.'.join(path)}; they "
                f"are in {list(smooth)}. Leave optimizer out, to search a grid."
            )
        if sweep.derived_from:
            raise RefusalError(
                f"{'.'.join(path)} is worked out from another sweep, and so is known only at its "
                "values: give it a Sweep([lowest, highest]) of its own, or leave optimizer out."
            )
        if not all(isinstance(v, int | float) for v in sweep.values) or len(set(sweep.values)) < 2:
            raise RefusalError(f"{sweep} must give the lowest and the highest value to consider.")


def _between(sweep: Sweep, share: float) -> float:
    """On a log scale, where the range allows one."""
    low, high = min(sweep.values), max(sweep.values)
    return float(low * (high / low) ** share if low > 0 else low + (high - low) * share)


def _is_float(leaf: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.floating)


def _floats(tree: PyTree) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(tree) if _is_float(leaf)]


def _derivative(function: Callable[..., PyTree], at: tuple[Any, ...], tangents: Any) -> list[Array]:
    """Of the floats that `function` returns, along `tangents` for the floats in its arguments."""
    leaves, structure = jax.tree.flatten(at)

    def of_floats(*floats: Array) -> list[Array]:
        supply = iter(floats)
        merged = [next(supply) if _is_float(leaf) else leaf for leaf in leaves]
        return _floats(function(*jax.tree.unflatten(structure, merged)))

    return jax.jvp(of_floats, _floats(at), list(tangents))[1]
