"""A result's record of what was run, and where."""

import contextlib
import json
import platform
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxbandits.core.grid import Grid
from jaxbandits.engine import placement
from jaxbandits.engine.backend import plain_backend
from jaxbandits.engine.totals import Totals
from jaxbandits.results import cells
from jaxbandits.results.setup import Setup
from jaxbandits.version import VERSION

Share = dict[str, Any]  # a device, and the cells and the trials that it ran, each as [first, end]


def decisive() -> dict[str, str]:
    """The versions that trials must share to be pooled."""
    return {"jaxbandits": VERSION, "jax": jax.__version__}


def attributes(setup: Setup, grid: Grid, totals: Totals, code: str, x64: bool) -> dict[str, Any]:
    versions = decisive() | {"numpy": np.__version__, "python": platform.python_version()}
    return {
        "policy": repr(setup.policy),
        "environment": repr(setup.env),
        "environment_sweeps": " ".join(grid.env_axes),
        "horizon": setup.longest,
        "trials": setup.trials,
        "seed": setup.seed,
        "setup": setup.to_json(),
        "code": code,
        "versions": json.dumps(versions),
        "precision": "float64" if x64 else "float32",
        **_whereabouts(list(_shares_in(totals))),
    }


def pooled(old: xr.Dataset, new: xr.Dataset) -> dict[str, Any]:
    """The attributes of a study, once `new` has added trials to `old`."""
    longer = {key: new.attrs[key] for key in ("trials", "setup")}
    return old.attrs | longer | _whereabouts(_shares_of(old) + _shares_of(new))


@contextlib.contextmanager
def as_run(data: xr.Dataset, cell: int, trial: int) -> Iterator[None]:
    """The precision, device and back end that a trial had, since each rounds differently."""
    place = data.attrs["device"]
    for share in _shares_of(data):
        if cell in range(*share["cells"]) and trial in range(*share["trials"]):
            place = share["device"]
    x64, device = data.attrs["precision"] == "float64", placement.like(place)
    with jax.enable_x64(x64), jax.default_device(device), plain_backend(placement.was_plain(place)):
        yield


def _whereabouts(shares: list[Share]) -> dict[str, str]:
    places = dict.fromkeys(share["device"] for share in shares)
    devices = dict.fromkeys(device for place in places for device in placement.devices_in(place))
    about = {"device": " and ".join(devices)}
    return about | {"ran_on": json.dumps(shares)} if len(devices) > 1 else about


def _shares_of(data: xr.Dataset) -> list[Share]:
    if "ran_on" in data.attrs:
        return list(json.loads(data.attrs["ran_on"]))
    end = int(data.attrs["trials"])
    trials = [end - data.sizes["trial"], end]
    return [{"device": data.attrs["device"], "cells": [0, cells.count(data)], "trials": trials}]


def _shares_in(totals: Totals) -> Iterator[Share]:
    names, start = ["", *totals.places], totals.trials.start
    for alike in _runs(totals.place):
        row = totals.place[alike[0]]
        for first, end in _runs(row[:, None]):
            trials = [start + first, start + end]
            yield {"device": names[row[first]], "cells": list(alike), "trials": trials}


def _runs(rows: np.ndarray) -> Iterator[tuple[int, int]]:
    """The first and the end of each run of equal rows."""
    changes = (np.flatnonzero((rows[1:] != rows[:-1]).any(1)) + 1).tolist()
    return zip([0, *changes], [*changes, len(rows)], strict=True)
