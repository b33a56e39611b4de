"""Estimates how long a job will take by running a little of it."""

import contextlib
import itertools
import time

import numpy as np

from jaxbandits.engine.block import Block
from jaxbandits.engine.runner import Runner
from jaxbandits.engine.tile import Tile
from jaxbandits.study.job import Job

_PILOT_SECONDS = 0.7


class _EnoughError(Exception):
    pass


def estimate_seconds(job: Job) -> float:
    """The time to compile, and the rest at the pace of a short run of each compiled program."""
    seconds, paces = 0.0, dict[Tile, float]()
    for _, stops, schedule in job.stages:
        for tile, alike in itertools.groupby(schedule.blocks(), lambda block: block.program.tile):
            blocks = list(alike)
            if tile not in paces:
                started = time.perf_counter()
                list(Runner(schedule, np.array([1]), job.setup.seed).run(blocks[:1]))
                seconds += time.perf_counter() - started
                paces[tile] = _pace(Runner(schedule, stops, job.setup.seed), blocks)
            seconds += (
                sum(int(block.real.sum()) for block in blocks) * schedule.horizon / paces[tile]
            )
    return seconds


def _pace(runner: Runner, blocks: list[Block]) -> float:
    started, done = time.perf_counter(), 0
    elapsed = 0.0

    def count(steps: int) -> None:
        nonlocal done, elapsed
        done, elapsed = done + steps, time.perf_counter() - started
        if done and elapsed > _PILOT_SECONDS:
            raise _EnoughError

    with contextlib.suppress(_EnoughError):
        for block in runner.run(blocks, count):
            block.progress = None
    return done / elapsed
