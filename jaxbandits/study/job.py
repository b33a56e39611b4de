"""One policy's study: checked and planned first, and only then run."""

import hashlib
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
import xarray as xr
from tqdm.auto import tqdm

from jaxbandits.core import trial
from jaxbandits.core.errors import RefusalError
from jaxbandits.core.grid import Grid
from jaxbandits.core.memory import require_memory
from jaxbandits.core.version import VERSION
from jaxbandits.engine import hosts
from jaxbandits.engine.block import FaultError
from jaxbandits.engine.execution import Execution
from jaxbandits.engine.plan import Plan
from jaxbandits.engine.recorders import Statistics
from jaxbandits.engine.steps import recorded_steps
from jaxbandits.engine.totals import Totals
from jaxbandits.results.dataset import RESERVED, build_dataset
from jaxbandits.results.setup import Setup
from jaxbandits.study.checkpoint import Checkpoint

_CELL_BYTES = 4000  # a cell's Python objects


class Job:
    """Building one refuses anything wrong with the request, and compiles nothing.

    It runs the setup's trials from number `first_trial` on.
    """

    def __init__(
        self, setup: Setup, record: Iterable[int] | None, curves: bool = False, first_trial: int = 0
    ) -> None:
        self.setup, self.curves, self.trials = setup, curves, range(first_trial, setup.trials)
        self.grid = Grid(setup.policy, setup.env, RESERVED)
        self.steps = recorded_steps(setup.horizon, record)
        self.work = self.grid.size * len(self.trials) * setup.horizon
        require_memory(self._result_bytes())  # before a huge grid is built

        cells, self.envs = [], []
        for policy, env in self.grid.cells():
            trial.require_kinds(policy, env)
            cells.append(trial.prepare(policy, env, setup.horizon))
            self.envs.append(env)
        self.arms = np.array([policy.spec.arms for policy, _ in cells])
        self.plan = Plan(cells, self.trials, Statistics(curves), hosts.share())
        self._check_reports()
        require_memory(self.memory())

    def memory(self) -> dict[str, float]:
        """Bytes needed, by what they are for and how to need fewer."""
        state = "the trials in progress: use fewer arms, or a smaller state"
        tiles = (group.program.tile for group in self.plan.groups)
        reports = max(sum(x.size for x in tile.reports.values()) for tile in tiles)
        return self._result_bytes(reports) | {state: self.plan.working_bytes(len(self.steps))}

    def identity(self) -> dict[str, Any]:
        """Everything that the numbers depend on, the readable parts first."""
        setup, plan = self.setup, self.plan
        return {
            "policy": repr(setup.policy),
            "environment": repr(setup.env),
            "horizon": setup.horizon,
            "range of trials": [self.trials.start, self.trials.stop],
            "seed": setup.seed,
            "choice of curves": self.curves,
            "jaxbandits version": VERSION,
            "JAX version": jax.__version__,
            "precision": "float64" if plan.x64 else "float32",
            "hardware": f"{hosts.share()[1]} x {len(plan.devices)} {plan.devices[0].device_kind}",
            "hash of recorded steps": _hash(self.steps.tobytes()),
            "hash of parameters": _hash(setup.to_json().encode()),
            "hash of code": plan.fingerprint()[:16],
        }

    def execution(self) -> Execution:
        stops = np.union1d(self.steps, [self.setup.horizon])
        return Execution(self.plan, stops, self.setup.seed, self.arms)

    def run(self, bar: tqdm, checkpoint: Checkpoint | None) -> Totals:
        """This process's share of the trials."""
        execution = self.execution()

        def on_poll(steps: int) -> None:
            bar.update(steps)
            if checkpoint:
                checkpoint.save_if_due(execution)

        def on_restored(steps: int) -> None:
            if steps:  # not an update, which would count towards the speed
                bar.total -= steps
                bar.set_description("Resumed", refresh=False)

        if checkpoint:
            checkpoint.restore(execution)
        try:
            execution.run(on_poll, on_restored)
        except FaultError as error:
            policy, env = self.grid.cell(np.unravel_index(error.cell, self.grid.shape))
            raise ValueError(f"{error}. This was {policy} on {env}.") from None
        except KeyboardInterrupt:
            if checkpoint and execution.whole:
                checkpoint.save(execution)
            raise
        if checkpoint:
            checkpoint.save(execution)
        return execution.totals

    def dataset(self, own: Totals) -> xr.Dataset:
        """The results of all processes."""
        totals = Totals(self.trials, self.arms)
        for arrays in hosts.exchange(own.arrays()):
            totals.absorb(arrays)
        data = build_dataset(
            self.setup, self.grid, totals, self.steps, self.envs, self.plan.devices[0]
        )
        return data.assign_attrs(code=code) if (code := self.plan.users_code()) else data

    def _check_reports(self) -> None:
        taken = {*RESERVED, "reward", *self.grid.coordinates}
        for group in self.plan.groups:
            for name, value in group.program.tile.reports.items():
                if name in taken:
                    raise RefusalError(
                        f"A report is named {name!r}, as results name another thing."
                    )
                if getattr(value, "shape", None) not in ((), (self.arms[group.cells[0]],)):
                    raise RefusalError(
                        f"The report {name!r} must be a scalar, or one value an arm."
                    )

    def _result_bytes(self, reports: int = 0) -> dict[str, float]:
        cells, trials, steps = self.grid.size, len(self.trials), len(self.steps)
        runs = f"{trials:,} trials" + (f" in each of {cells:,} cells" if cells > 1 else "")
        return {
            f"the results of {runs}: run fewer": 8 * trials * (cells * (4 + reports) + 1),
            f"{steps:,} recorded steps in {cells:,} cells: record fewer, or sweep fewer values": (
                cells * (100 * steps + _CELL_BYTES)
            ),
            f"the curves of {runs}: record fewer steps, or leave curves out": (
                8 * cells * trials * steps * self.curves
            ),
        }


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
