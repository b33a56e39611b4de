"""The cells of a result's sweeps, and their names."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from jaxbandits.core.description import suggestion
from jaxbandits.core.errors import RefusalError

_MOST_TYPED = 9  # digits


def sweep_dimensions(data: xr.Dataset) -> list[str]:
    return [str(name) for name in data["final_reward"].dims[:-1]]


def count(data: xr.Dataset) -> int:
    return math.prod(data["final_reward"].shape[:-1])


def env_dimensions(data: xr.Dataset) -> list[str]:
    """In the order of the environment's fields, which is the same under every policy."""
    return [name for name in data.attrs["environment_sweeps"].split() if name in data.dims]


def policy_dimensions(data: xr.Dataset) -> list[str]:
    return [d for d in sweep_dimensions(data) if d not in env_dimensions(data)]


def parameters_along(data: xr.Dataset, dimension: str) -> list[str]:
    """The dimension's own name, or the names of the sweeps that move together along it."""
    along = [str(name) for name, values in data.coords.items() if values.dims == (dimension,)]
    return [name for name in along if name != dimension] or [dimension]


def named_cells(
    results: Mapping[str, xr.Dataset], over: Mapping[str, Sequence[str]] | None = None
) -> Iterator[tuple[str, xr.Dataset]]:
    """Each result split `over` its dimensions, by default all its sweeps, under a full name."""
    seen: dict[str, int] = collections.Counter()
    for name, data in results.items():
        dimensions = sweep_dimensions(data) if over is None else over[name]
        texts = {
            (place, parameter): distinct(data[parameter].values.tolist())
            for place, dimension in enumerate(dimensions)
            for parameter in parameters_along(data, dimension)
        }
        for index in np.ndindex(*(data.sizes[dimension] for dimension in dimensions)):
            values = [f"{key}={own[index[place]]}" for (place, key), own in texts.items()]
            label = ", ".join([name] * bool(name) + values)
            seen[label] += 1  # a random search can draw a cell twice
            label += f" ({seen[label]})" * (seen[label] > 1)
            yield label, data.isel(dict(zip(dimensions, index, strict=True)))


def selected(results: Mapping[str, xr.Dataset], cell: Mapping[str, Any]) -> dict[str, xr.Dataset]:
    """Each result at the given coordinates, on those of the dimensions that it has."""
    known = {d: None for data in results.values() for d in sweep_dimensions(data)}
    for name in cell:
        if name not in known:
            hint = suggestion(name, known) if known else "Nothing is swept."
            raise RefusalError(f"There is no sweep named {name!r}. {hint}")
    try:
        return {
            name: data.sel({d: value for d, value in cell.items() if d in data.dims})
            for name, data in results.items()
        }
    except KeyError:
        raise RefusalError(f"{dict(cell)} is not in the sweep.") from None


def averaged(data: xr.Dataset, dimension: str) -> xr.Dataset:
    """Averaged within each trial, since cells share their noise. The curves' spread is lost."""
    if dimension not in (known := sweep_dimensions(data)):
        raise RefusalError(f"There is no sweep named {dimension!r}. {suggestion(dimension, known)}")
    mean = data.drop_vars("simple_regret", errors="ignore").mean(dimension, keep_attrs=True)
    for name in ("regret_std", "reward_std"):
        if name in mean:
            mean[name] = xr.full_like(mean[name], np.nan)
    for name in ("pulls", "pulls_by_rank"):  # an arm that a cell lacks has no pulls there
        if name in mean:
            filled = data[name].fillna(0).where(data[name].notnull().any(data[name].dims[-1:]))
            mean[name] = filled.mean(dimension, skipna=False, keep_attrs=True)
    environment = f"the mean over {dimension} of {data.attrs['environment']}"
    return mean.assign_attrs(environment=environment, averaged=dimension)


def short(value: Any, digits: int = 6) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{float(f'{value:.{digits}g}'):.{max(digits, 6)}g}"


def distinct(values: Sequence[Any], digits: int = 6) -> list[str]:
    """The values as text: as they were typed, or else with the digits that tell them apart."""

    def text(value: Any) -> str:
        typed = isinstance(value, float) and float(short(value, _MOST_TYPED)) == value
        return short(value, _MOST_TYPED if typed else digits)

    while digits < 17 and len(set(map(text, values))) < len(set(values)):
        digits += 1
    return list(map(text, values))
