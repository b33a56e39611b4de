"""Brings a data set of an earlier format up to the present one."""

import xarray as xr


def upgraded(data: xr.Dataset, version: int) -> xr.Dataset:
    if version == 1:
        _name_roles(data)
    return data


def _name_roles(data: xr.Dataset) -> None:
    """Version 1 knew these roles by the variables' names."""
    outcome = next(name for name in ("final_regret", "reward_rate", "final_reward") if name in data)
    data[outcome].attrs["better"] = "lower" if outcome == "final_regret" else "higher"
    if outcome == "reward_rate" and "log_error" in data:
        data[outcome].attrs["shared_error"] = "log_error"
        data["log_error"].attrs["summarised"] = 0
    if "simple_regret" in data:
        data["simple_regret"].attrs["summarised"] = 0
    data.attrs["format_version"] = 2
