"""Feedback that reaches the policy late."""

import abc
from collections.abc import Sequence
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.components.errors import RefusalError
from jaxbandits.components.fields import Integer, Real, sums_to_one
from jaxbandits.core.environment import Environment
from jaxbandits.envs.delay.queues import Batches, Calendar, FixedQueue, Queue
from jaxbandits.envs.wrapper import Wrapper
from jaxbandits.numerics import arms
from jaxbandits.numerics.random import Rng
from jaxbandits.numerics.ring import capacity_for, clipped

_NAMED = ("fixed", "uniform", "geometric")


class Late(Wrapper):
    """One stage on the feedback's way to the policy. Nested stages act from the inside out."""

    @property
    @abc.abstractmethod
    def longest(self) -> Integer:
        """The most steps that this stage adds."""

    @abc.abstractmethod
    def extend(self, step: Array, rng: Rng) -> Array:
        """The steps that this stage adds, for feedback that would have arrived at `step`."""

    def validate(self) -> None:
        super().validate()
        self.require_bandit()

    def prepare(self, horizon: int) -> Self:
        # All the stages share one queue, and with none the environment is the plain one.
        bare, stages = _peel(self)
        spec, env = bare.spec(), bare.prepare(horizon)

        def total(stages: list[Late]) -> Integer:
            steps = 0
            for stage in stages:
                steps = steps + clipped(stage.longest, horizon - steps)
            return steps

        def queue(kind: type[Queue], steps: Integer, **more: Any) -> Queue:
            capacity = capacity_for(steps, horizon, fixed=kind is FixedQueue)
            binary = spec.family == "bernoulli" and not bare.censored
            return kind(
                env, steps, binary, spec.arms if spec.picks_one_arm else 0, capacity, **more
            )

        delays: list[Late] = [stage for stage in stages if isinstance(stage, Delayed)]
        if any(isinstance(stage, Delayed) and stage.is_random for stage in stages):
            return cast(Self, queue(Calendar, total(stages), stages=tuple(stages)))
        if isinstance(delay := total(delays), int) and delay == horizon:
            return cast(Self, Batches(env, 2**31 - 1, 0))  # nothing arrives, so none is stored
        if delays:
            env = queue(FixedQueue, delay)
        for position, stage in enumerate(stages):
            if isinstance(stage, Batched):  # a later delay shifts the batches' ends
                later = [other for other in stages[position:] if other in delays]
                env = Batches(env, stage.size, total(later))
        return cast(Self, env)


class Delayed(Late):
    """The feedback of step t reaches the policy once step t + delay is done.

    It arrives once, with the action and context that earned it; what arrives together comes oldest
    first. Regret and reward are counted when they are earned.

    Attributes:
        steps: the delay; or, for a random one, its maximum. 0 is `env` itself.
        distribution: "fixed"; "uniform", on 0 to `steps`; "geometric", on 0, 1, ..., where a draw
            past `steps` arrives at `steps`; or the probabilities of the delays 0 to `steps`.
        mean: of the geometric distribution, before it is capped.
    """

    steps: Integer
    distribution: str | Sequence[float] = "fixed"
    mean: Real = None

    @property
    def longest(self) -> Integer:
        return self.steps

    @property
    def is_random(self) -> bool:
        return self._name != "fixed"

    @property
    def _name(self) -> str | None:
        return self.distribution if isinstance(self.distribution, str) else None

    def validate(self) -> None:
        super().validate()
        self.require("steps", lambda steps: steps >= 0, "must be at least 0")
        self.require(
            "distribution",
            lambda given: self._name in _NAMED or _is_list_of_numbers(given),
            f"must be one of {_NAMED}, or a list of each delay's probability",
        )
        if self._name is None:
            count = len(self.distribution)
            self.require(
                "steps",
                lambda steps: steps == count - 1,
                f"does not fit {count} probabilities: give one for each delay from 0 to steps",
            )
            self.require(
                "distribution",
                lambda p: (_array(p).min() >= 0) & sums_to_one(_array(p)),
                "must be probabilities that sum to 1",
            )
        geometric = self._name == "geometric"
        if geometric and self.mean is None:
            raise RefusalError("Delayed: distribution='geometric' needs its mean: give mean=.")
        self.require("mean", lambda _: geometric, "applies only to distribution='geometric'")
        self.require_non_negative("mean")

    def extend(self, step: Array, rng: Rng) -> Array:
        if self._name is None:
            return arms.choose(jnp.asarray(self.distribution, float), rng)
        if self._name == "uniform":
            return rng.integer(self.steps.astype(jnp.uint32) + 1)
        if self._name == "geometric":
            draw = rng.exponential() / jnp.log1p(1 / self.mean)
            return jnp.where(draw < self.steps, draw.astype(jnp.int32), self.steps)
        return self.steps


class Batched(Late):
    """Feedback reaches the policy only once steps `size`, 2 `size`, ... are done, oldest first.

    `size=1` is `env` itself. Regret and reward are counted when they are earned.
    """

    size: Integer

    @property
    def longest(self) -> Integer:
        return self.size - 1

    def validate(self) -> None:
        super().validate()
        self.require("size", lambda size: size >= 1, "must be at least 1")

    def extend(self, step: Array, rng: Rng) -> Array:
        return -step % self.size


def _peel(env: Environment) -> tuple[Environment, list[Late]]:
    """`env` without its late stages; and those that can hold feedback back, innermost first."""
    if not isinstance(env, Wrapper):
        return env, []
    bare, stages = _peel(env.env)
    if not isinstance(env, Late):
        return env.evolve(env=bare), stages
    holds = isinstance(env.longest, jax.core.Tracer) or env.longest > 0
    return bare, [*stages, env.evolve(env=None)] if holds else stages


def _array(values: Any) -> Any:
    return values if isinstance(values, Array) else np.asarray(values)


def _is_list_of_numbers(given: Any) -> bool:
    array = _array(given)
    return bool(array.ndim == 1 and array.size and array.dtype.kind in "iuf")
