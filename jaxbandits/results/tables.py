"""Lays statistics out as DataFrames, with a row for each cell."""

from collections.abc import Collection, Iterable, Mapping

import pandas as pd
import xarray as xr

Columns = Mapping[str, xr.DataArray]


def renamed(
    names: Iterable[object], taken: Collection[str], prefix: str = "swept_"
) -> dict[str, str]:
    """New names for those that are taken. A sweep may well be called `reward` or `high`."""
    own, changes = list(map(str, names)), {}
    for name in filter(taken.__contains__, own):
        new = name
        while new in taken or new in own:
            new = prefix + new
        changes[name] = new
    return changes


def table(columns: Columns, beside: Collection[str] = ()) -> pd.DataFrame:
    """Indexed by the sweeps. `beside` names the other columns that it will have."""
    first = next(iter(columns.values()))
    if not first.dims:
        return pd.DataFrame({name: [float(column)] for name, column in columns.items()})
    changes = renamed(first.coords, {*columns, *beside})
    data = xr.Dataset({name: column.rename(changes) for name, column in columns.items()})
    rows = data.to_dataframe(list(first.rename(changes).dims))
    return rows[[name for name in rows if name not in columns] + list(columns)]


def stacked(by_policy: Mapping[str, Columns]) -> pd.DataFrame:
    """Indexed by the policy, and by every sweep that any of them has."""
    names = {name for columns in by_policy.values() for name in columns}
    parts, keys = [], {"policy": None}
    for policy, columns in by_policy.items():
        rows = table(columns, names)
        swept = [name for name in rows.index.names if name is not None]
        parts.append(rows.reset_index(drop=not swept).assign(policy=policy))
        keys |= dict.fromkeys(swept)
    return pd.concat(parts).set_index(list(keys))
