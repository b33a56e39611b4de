"""Runs named jobs one after another, with one progress bar and one checkpoint folder."""

import collections
import contextlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence

import xarray as xr
from tqdm.auto import tqdm

from jaxbandits.core.errors import RefusalError
from jaxbandits.core.memory import require_memory
from jaxbandits.core.storage import PathLike
from jaxbandits.engine import hosts
from jaxbandits.study.checkpoint import Checkpoint, claimed
from jaxbandits.study.job import Job

_QUIET_SECONDS = 2  # a shorter run shows no progress bar unless it is asked to


def memory_of(jobs: Mapping[str, Job]) -> Mapping[str, float]:
    needs: dict[str, float] = collections.defaultdict(float)
    for job in jobs.values():
        for purpose, size in job.memory().items():
            needs[purpose] += size
    return needs


def run_jobs(
    jobs: Mapping[str, Job], progress: bool | None, checkpoint: PathLike | None
) -> dict[str, xr.Dataset]:
    process, processes = hosts.share()
    study = {}
    if checkpoint is not None or processes > 1:
        study = {name: job.identity() for name, job in jobs.items()}
    if len(set(hosts.exchange_text(json.dumps(study)))) > 1:
        raise RefusalError("The processes differ in their study or their devices: make them alike.")

    checkpoints: Sequence[Checkpoint | None] = [None] * len(jobs)
    with _failing_together(), contextlib.ExitStack() as stack:
        require_memory(memory_of(jobs))
        if checkpoint is not None:
            checkpoints = stack.enter_context(claimed(checkpoint, study))
        bar = tqdm(
            total=sum(job.work for job in jobs.values()) // processes,
            unit=" steps",
            unit_scale=True,
            disable=progress is False or process > 0,
            delay=0 if progress else _QUIET_SECONDS,
            leave=bool(progress),
            mininterval=0.1 if sys.stderr.isatty() else 1,  # a log file keeps every update
        )
        stack.enter_context(bar)
        pairs = zip(jobs.values(), checkpoints, strict=True)
        shares = [job.run(bar, own) for job, own in pairs]
    return {name: jobs[name].dataset(own) for name, own in zip(jobs, shares, strict=True)}


@contextlib.contextmanager
def _failing_together() -> Iterator[None]:
    """Tell every process of an error in one; the others would wait for its results for ever."""
    try:
        yield
    except Exception as error:
        hosts.exchange_text(str(error) or repr(error))
        raise
    for process, message in enumerate(hosts.exchange_text("")):
        if message:
            raise RefusalError(f"Process {process} failed: {message}")
