"""Recomputes every step of one trial."""

from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxbandits.core import trial as trials
from jaxbandits.core.errors import RefusalError
from jaxbandits.core.fields import stored
from jaxbandits.core.grid import Grid
from jaxbandits.core.memory import require_memory
from jaxbandits.engine.plan import Plan
from jaxbandits.engine.recorders import OneTrial
from jaxbandits.engine.runner import Runner
from jaxbandits.results.dataset import RESERVED
from jaxbandits.results.provenance import as_run
from jaxbandits.results.setup import Setup


def recompute(setup: Setup, data: xr.Dataset, trial: int, cell: dict[str, Any]) -> xr.Dataset:
    trial = stored("trial", "Integer", trial)
    if not 0 <= trial < setup.trials:
        raise RefusalError(f"trial={trial!r} must be a whole number from 0 to {setup.trials - 1}.")
    grid = Grid(setup.policy, setup.env, RESERVED, setup.horizon)
    index = grid.locate(cell)
    (policy, env), horizon = grid.cell(index), grid.horizon_at(index)
    with as_run(data, int(np.ravel_multi_index(index, grid.shape)), trial):
        prepared = trials.prepare(policy, env, horizon)
        plan = Plan([prepared], range(trial, trial + 1), OneTrial())
        size = 2 * horizon * plan.groups[0].tile.record_bytes
        require_memory({f"{horizon:,} steps: run a shorter horizon with the same seed": size})
        (block,) = Runner(plan, np.arange(horizon + 1), setup.seed).run(plan.blocks())
    records, closing = block.outputs()
    after = jax.tree.map(lambda x: x[0, 1:], records)
    before = jax.tree.map(lambda x: x[0, :-1], records)

    lane = block.real[0].argmax()
    reward = sum(float(part[0, lane]) for part in jax.tree.leaves(closing.reward))
    saved = data.isel(dict(zip(grid.axes, index, strict=True)) | {"trial": trial})
    agrees = np.isclose(reward, saved["final_reward"], rtol=1e-9, atol=1e-9)
    if env.knows_regret:
        agrees &= np.isclose(after["regret"][-1], saved["final_regret"], rtol=1e-5)
    if not agrees:
        raise RefusalError(
            f"Trial {trial} does not come out as it did in this result. A trial repeats exactly "
            f"only with the same code, device ({data.attrs['device']}) and versions "
            f"({data.attrs['versions']}): run the study again here."
        )

    variables: dict[str, Any] = {name: ("step", after[name]) for name in ("action", "reward")}
    if env.knows_regret:
        variables["regret"] = ("step", after["regret"].astype(float))
        means = before["means"]
        unchanging = block.program.tile.stationary and (means == means[0]).all()
        variables["means"] = ("arm", means[0]) if unchanging else (("step", "arm"), means)
    for path, values in jax.tree.leaves_with_path(before["context"]):
        name = "_".join(["context", *(jax.tree_util.keystr((key,), simple=True) for key in path)])
        variables[name] = (("step", *(f"{name}_{axis}" for axis in range(values.ndim - 1))), values)
    arms = np.arange(prepared[0].spec.arms)
    coordinates = {"step": np.arange(1, horizon + 1), "arm": arms, "trial": trial}
    if (labels := env.arm_labels()) is not None:
        coordinates["label"] = ("arm", np.array(labels, object))
    return xr.Dataset(variables, coordinates)
