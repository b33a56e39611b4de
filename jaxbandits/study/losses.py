"""What `tune` minimises."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from jaxbandits.components.errors import RefusalError
from jaxbandits.results import statistics


class Goal(NamedTuple):
    measure: str | None  # None for the study's outcome
    worst_case: bool


class Losses(NamedTuple):
    """A policy is judged by its case with the highest mean loss.

    Attributes:
        values: `[policy, case, trial]`. A case is an environment, or the mean over them all.
        shared_error: `[policy, case]`; the error that more trials do not reduce.
        name: the outcome, which is `sign` times the loss.
    """

    values: np.ndarray
    shared_error: np.ndarray
    name: str
    sign: int


def losses_of(data: xr.Dataset, policies: int, goal: Goal) -> Losses:
    """From a study whose leading dimension, if it has several policies, is theirs."""
    measure, worst_case = goal
    outcome = statistics.by_trial(data, measure)
    if outcome.isnull().any():
        raise RefusalError(
            f"Some trials have no {outcome.name}, as when no row of a log is used or a trial does "
            "not stop: tune on a longer horizon."
        )
    sign = -1 if measure is None and outcome.attrs["better"] == "higher" else 1
    values = sign * outcome.values.reshape(policies, -1, outcome.sizes["trial"])
    error = np.broadcast_to(statistics.shared_error(data, outcome), outcome.shape[:-1]).reshape(
        policies, -1
    )
    if not worst_case:
        values, error = values.mean(1, keepdims=True), error.mean(1, keepdims=True)
    return Losses(values, error, str(outcome.name).removeprefix("final_"), sign)
