"""Divides a study's cells and trials into blocks of tiles."""

import collections
import functools
import hashlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.engine import backend as backends
from jaxbandits.engine import placement
from jaxbandits.engine.block import Block
from jaxbandits.engine.ledger import Cell
from jaxbandits.engine.program import Program, flatten, program_for, rows_for
from jaxbandits.engine.recorders import Recorder
from jaxbandits.engine.tile import Tile
from jaxbandits.engine.tracing import holds_users_code, tile_for

_PIECES = 12  # the smallest block is this part of a thread's share
_LEAST_WORK = 2**27  # bytes of state times steps; less is not worth a block's own calls


class Group(NamedTuple):
    """Cells that can share a call: the same shapes, and the same large arrays.

    Tiles are numbered cell by cell, and `tiles` are those of this process.
    """

    program: Program
    cells: np.ndarray
    first_tile: int
    tiles_a_cell: int
    tiles: range


class Plan:
    """Traces each distinct shape of cell, and compiles nothing yet.

    Args:
        share: this process's number, and how many processes divide the work.
    """

    def __init__(
        self,
        cells: Sequence[Cell],
        trials: range,
        recorder: Recorder,
        share: tuple[int, int] = (0, 1),
    ) -> None:
        self.x64 = jax.dtypes.canonicalize_dtype(float) == np.float64
        self.trials = trials
        self.horizon = cells[0][0].spec.horizon
        self.cells = [flatten(cell) for cell in cells]

        members: dict[Any, list[int]] = {}
        for number, cell in enumerate(self.cells):
            members.setdefault((cell.layout, *map(id, cell.large)), []).append(number)
        traced = functools.cache(tile_for)
        self.devices = placement.local_devices()
        if share[1] == 1 and placement.may_move_to_cpu(self.devices):
            counts: dict[Tile, int] = collections.Counter()
            for (layout, *_), numbers in members.items():
                tile = traced(layout, recorder, backends.CPU, self.x64)
                counts[tile] += len(numbers) * math.ceil(len(trials) / tile.lanes.width)
            if placement.cpu_finishes_first(counts, self.horizon):
                self.devices = (jax.local_devices(backend="cpu")[0],)
        self.backend = backends.backend_for(self.devices[0])
        self.threads = self.backend.threads()

        self.groups: list[Group] = []
        for order, ((layout, *_), numbers) in enumerate(members.items()):
            tile = traced(layout, recorder, self.backend, self.x64)
            # Tiles start at multiples of the width, so that a trial always has the same lane.
            first = trials.start // tile.lanes.width
            each = math.ceil(trials.stop / tile.lanes.width) - first
            total, turn = each * len(numbers), (share[0] + order) % share[1]
            own = range(total * turn // share[1], total * (turn + 1) // share[1])
            rows = rows_for(tile, max(len(own), 1), len(self.devices))
            program = program_for(layout.leaves, tile, rows, self.devices)
            self.groups.append(Group(program, np.array(numbers), first, each, own))

    def blocks(self, threads: int | None = None) -> Iterator[Block]:
        """The same blocks for the same `threads`, which is this machine's number by default."""
        for group in self.groups:
            yield from self._blocks_of(group, threads or self.threads)

    def working_bytes(self, recorded: int) -> int:
        """For the blocks in flight: state before and after a call, scratch, and records."""
        programs = [group.program for group in self.groups]
        largest = max(
            p.capacity * (4 * p.tile.bytes + 64 * recorded) + p.tile.scratch_bytes for p in programs
        )
        return largest * min(self.threads, sum(len(group.tiles) for group in self.groups))

    def fingerprint(self) -> str:
        """Changes with the code and the parameters of any cell."""
        digest = hashlib.sha256()
        for tile in dict.fromkeys(group.program.tile for group in self.groups):
            digest.update(f"{tile.fingerprint.digest} {tile.lanes.width}".encode())
        for cell in self.cells:
            for leaf in cell.small:
                digest.update(leaf.astype(np.float32).tobytes())
        return digest.hexdigest()

    def users_code(self) -> str:
        """A hash of the cells' traced code if any of it is not the library's, and else nothing."""
        programs = [
            g.program
            for g in self.groups
            if holds_users_code(self.cells[g.cells[0]].layout.structure)
        ]
        hashes = "".join(dict.fromkeys(program.tile.fingerprint.digest for program in programs))
        return hashes and hashlib.sha256(hashes.encode()).hexdigest()[:16]

    def _blocks_of(self, group: Group, threads: int) -> Iterator[Block]:
        program, tiles = group.program, group.tiles
        lanes = np.arange(program.tile.lanes.width)
        work = len(tiles) * program.tile.bytes * self.horizon
        pieces = min(max(work // (threads * _LEAST_WORK), 1), _PIECES)
        while tiles:
            size = program.capacity
            if len(self.devices) == 1 and not self.backend.side_by_side:
                # Blocks shrink towards the end, so that the threads finish together.
                share = max(len(tiles) / 2, len(group.tiles) / pieces)
                size = min(size, math.ceil(share / threads))
            cell, tile = np.divmod(np.array(tiles[:size]), group.tiles_a_cell)
            first_trial = (group.first_tile + tile) * len(lanes)
            numbers = first_trial[:, None] + lanes
            real = (numbers >= self.trials.start) & (numbers < self.trials.stop)
            yield Block(program, group.cells[cell], first_trial, real)
            tiles = tiles[size:]
