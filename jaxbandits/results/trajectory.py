"""Recomputes every step of one trial."""

from typing import Any

import numpy as np
import xarray as xr

from jaxbandits.components.errors import RefusalError
from jaxbandits.components.fields import stored
from jaxbandits.core import trial as trials
from jaxbandits.core.grid import Grid
from jaxbandits.engine.runner import Runner
from jaxbandits.engine.schedule import Schedule
from jaxbandits.engine.totals import finished
from jaxbandits.metrics.naming import axes_of
from jaxbandits.metrics.selection import OneTrial
from jaxbandits.results.dataset import RESERVED
from jaxbandits.results.provenance import as_run
from jaxbandits.results.setup import Setup
from jaxbandits.system.memory import require_memory


def recompute(setup: Setup, data: xr.Dataset, trial: int, cell: dict[str, Any]) -> xr.Dataset:
    trial = stored("trial", "Integer", trial)
    if not 0 <= trial < setup.trials:
        raise RefusalError(f"trial={trial!r} must be a whole number from 0 to {setup.trials - 1}.")
    grid = Grid(setup.policy, setup.env, RESERVED, setup.horizon)
    index = grid.locate(cell)
    (policy, env), horizon = grid.cell(index), grid.horizon_at(index)
    with as_run(data, int(np.ravel_multi_index(index, grid.shape)), trial):
        prepared = trials.prepare(policy, env, horizon)
        schedule = Schedule([prepared], range(trial, trial + 1), OneTrial())
        size = 2 * horizon * schedule.groups[0].tile.record_bytes
        require_memory({f"{horizon:,} steps: run a shorter horizon with the same seed": size})
        (block,) = Runner(schedule, np.arange(1, horizon + 1), setup.seed).run(schedule.blocks())
    lane = block.real[0].argmax()
    finals = {final.name: lanes[0, ..., lane] for final, lanes in finished(block)}
    length = int(finals["stopping_time"]) if finals.get("stopped") else horizon
    records = block.outputs()[0].items()
    steps = {name: own["trace"][0, :length] for name, own in records if "trace" in own}

    saved = data.isel(dict(zip(grid.axes, index, strict=True)) | {"trial": trial})
    totals = finals.keys() & {"final_reward", "final_regret"}
    if not all(np.isclose(finals[name], saved[name], rtol=1e-6, atol=1e-9) for name in totals):
        raise RefusalError(
            f"Trial {trial} does not come out as it did in this result. A trial repeats exactly "
            f"only with the same code, device ({data.attrs['device']}) and versions "
            f"({data.attrs['versions']}): run the study again here."
        )

    variables: dict[str, Any] = {}
    for name, values in steps.items():
        axes = ("arm",) if name in ("means", "available") else axes_of(name, values.shape[1:])
        variables[name] = (("step", *axes), values.astype(float) if name == "regret" else values)
    if (
        "pulls_by_rank" in finals
        and "means" in steps
        and (steps["means"] == steps["means"][0]).all()
    ):
        variables["means"] = ("arm", steps["means"][0])
    arms = np.arange(prepared.policy.spec.arms)
    coordinates = {"step": np.arange(1, length + 1), "arm": arms, "trial": trial}
    if (labels := env.arm_labels()) is not None:
        coordinates["label"] = ("arm", np.array(labels, object))
    return xr.Dataset(variables, coordinates)
