"""What `tune` minimises."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from jaxbandits.core.errors import RefusalError
from jaxbandits.results import statistics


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


def losses_of(data: xr.Dataset, policies: int, worst_case: bool) -> Losses:
    """From a study whose leading dimension, if it has several policies, is theirs."""
    outcome = statistics.outcome(data)
    if outcome.isnull().any():
        raise RefusalError("Some trials used no row of the log: tune on a longer horizon.")
    sign = 1 if outcome.name == "final_regret" else -1
    values = sign * outcome.values.reshape(policies, -1, outcome.sizes["trial"])
    error = np.broadcast_to(statistics.shared_error(data), outcome.shape[:-1]).reshape(policies, -1)
    if not worst_case:
        values, error = values.mean(1, keepdims=True), error.mean(1, keepdims=True)
    return Losses(values, error, str(outcome.name).removeprefix("final_"), sign)
