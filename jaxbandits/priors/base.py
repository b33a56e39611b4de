"""The protocols of distributions and conjugate priors."""

import abc
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.components.component import Component
from jaxbandits.components.errors import RefusalError
from jaxbandits.components.fields import PyTree, Real, derived
from jaxbandits.core.spec import Spec
from jaxbandits.core.tally import Tally
from jaxbandits.numerics.moments import Moments, of_mixture
from jaxbandits.numerics.random import Rng
from jaxbandits.priors.quadrature import Marginals


class Distribution(Component, abc.ABC):
    """What a trial's means can be drawn from. Parameters are one number, or one an arm."""

    @abc.abstractmethod
    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        """Independent draws."""

    @abc.abstractmethod
    def support(self) -> tuple[float, float]:
        """Bounds on any draw."""

    def moments(self) -> Moments | None:
        """The mean and standard deviation of a draw, where they are known."""
        return None

    def require_drawable(self) -> None:
        """Refuse an improper distribution."""

    def require_arms(self, arms: int, *names: str) -> None:
        """Refuse per-arm parameters, those named or else all, for another number of arms."""
        for name in names or self.parameters():
            self.require(
                name,
                lambda value: np.shape(value) in ((), (arms,)),
                f"does not fit {arms} arms: give one number, or one an arm",
            )


class Prior(Distribution):
    """A conjugate prior. A belief is the pytree of statistics that makes it a posterior.

    Methods on beliefs need a prior that `bind` has returned, and give one value an arm.
    """

    takes_noise: ClassVar[bool] = False  # whether it reads the declared `noise_std`

    _spec: Spec | None = derived()

    @property
    def spec(self) -> Spec:
        if self._spec is None:
            raise RefusalError(f"{self} has no environment yet: call its bind(spec) first.")
        return self._spec

    def bind(self, spec: Spec) -> Self:
        """This prior, checked against the rewards that an environment declares."""
        self.require_arms(spec.arms)
        return self.evolve(_spec=spec)

    @abc.abstractmethod
    def init(self) -> PyTree:
        """The belief before any reward."""

    @abc.abstractmethod
    def update(self, belief: PyTree, arm: Array, reward: Array, rng: Rng) -> PyTree:
        """The belief after one more reward."""

    @abc.abstractmethod
    def sample(self, belief: PyTree, rng: Rng) -> Array:
        """A posterior draw of each arm's mean reward."""

    def scores(self, belief: PyTree, rng: Rng) -> Array:
        """`sample` under any increasing map that is cheaper or more precise; for comparing arms."""
        return self.sample(belief, rng)

    def relative_sample(self, belief: PyTree, rng: Rng) -> Array:
        """`sample` less a constant; it keeps its precision for rewards far from 0."""
        return self.sample(belief, rng)

    def quantile(self, belief: PyTree, tail: ArrayLike) -> Array:
        """The value that each arm's mean exceeds with posterior probability `tail`, in (0, 1)."""
        raise self._lacks("posterior quantiles")

    def quantile_scores(self, belief: PyTree, tail: ArrayLike) -> Array:
        """`quantile` under the map of `scores`."""
        return self.quantile(belief, tail)

    def posterior_spread(self, belief: PyTree) -> tuple[Array, Array]:
        """The centre and scale of the posterior of `scores`, for a normal approximation."""
        raise self._lacks("normal approximation")

    def score_marginals(self, belief: PyTree) -> Marginals | None:
        """The posterior of `scores`, for Thompson's chances. With None they are sampled."""
        return None

    def posterior_moments(self, belief: PyTree) -> tuple[ArrayLike, Array, Array]:
        """A level, and each arm's posterior mean less that level and its standard deviation."""
        raise self._lacks("posterior moments")

    def as_counted(self, reward: Array, rng: Rng) -> Array:
        """A reward as `update` would count it, for a tally that `belief_from` is to read."""
        return reward

    def belief_from(self, tally: Tally) -> PyTree:
        """The belief after a tally of rewards, whose counts may be fractions."""
        raise self._lacks("posterior for a tally of rewards")

    def after(self, belief: PyTree) -> Self:
        """The posterior of one trial, as a prior of this class; on the host, in float64."""
        raise self._lacks("posterior as an object")

    def marginal(self) -> Any:
        """The distribution of the arms' means, as a frozen `scipy.stats` one."""
        raise self._lacks("closed form for the distribution of a mean")

    def _lacks(self, what: str) -> RefusalError:
        return RefusalError(f"{type(self).__name__} has no {what}: use another prior or method.")


class ScoredPrior(Prior):
    """A prior with one sampler, `scores`, on the scale where it is cheapest and most precise.

    A mean reward is `origin` + `above_origin(score)`, which gives the other draws and quantiles.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "scores" in vars(cls) and "score_marginals" not in vars(cls):  # they would not agree
            cls.score_marginals = Prior.score_marginals  # type: ignore[method-assign]

    @abc.abstractmethod
    def scores(self, belief: PyTree, rng: Rng) -> Array:
        """A posterior draw for each arm."""

    @abc.abstractmethod
    def origin(self, belief: PyTree) -> Array | float:
        """What mean rewards are measured from."""

    def above_origin(self, scores: Array) -> Array:
        """An increasing map from scores to mean rewards less `origin`."""
        return scores

    def quantile_scores(self, belief: PyTree, tail: ArrayLike) -> Array:
        raise self._lacks("posterior quantiles")

    def relative_sample(self, belief: PyTree, rng: Rng) -> Array:
        return self.above_origin(self.scores(belief, rng))

    def sample(self, belief: PyTree, rng: Rng) -> Array:
        return self.origin(belief) + self.relative_sample(belief, rng)

    def quantile(self, belief: PyTree, tail: ArrayLike) -> Array:
        return self.origin(belief) + self.above_origin(self.quantile_scores(belief, tail))


def declared_prior(means: Any, level: Real = 0.0) -> dict[str, Real]:
    """A `Spec`'s `prior_mean` and `prior_std`, for arms that are drawn around `level`."""
    moments = means.moments() if isinstance(means, Distribution) else None
    if moments is None:
        return {}
    mean, std = of_mixture(*moments)
    return {"prior_mean": level + mean, "prior_std": std}


def on_host(tree: PyTree) -> PyTree:
    """A belief, or a bound prior, with NumPy float64 leaves."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, float), tree)
