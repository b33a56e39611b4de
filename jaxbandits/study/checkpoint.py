"""A folder in which a study's progress survives the process.

Each job writes one file a process. In it, a cell goes by a key, which is a hash of all that its
numbers depend on. A job takes up its cells from any file, and replaces no file but its own.
"""

import collections
import contextlib
import json
import time
import zipfile
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import numpy as np

from jaxbandits.components.errors import RefusalError
from jaxbandits.engine import hosts
from jaxbandits.engine.execution import Execution
from jaxbandits.engine.snapshots import Arrays
from jaxbandits.system import storage
from jaxbandits.system.digest import digest

SAVE_SECONDS = 20.0
_FORMAT = 2
_ADVICE = "Nothing was changed. Choose another folder."


class Entry(NamedTuple):
    """One cell of one file. Its sums are over all its trials, so it is used whole or not at all."""

    file: str
    cell: int
    spans: list[list[int]]  # first trial, end, steps done

    @property
    def steps_done(self) -> int:
        return sum((end - first) * done for first, end, done in self.spans)


class Checkpoint:
    """One job's progress.

    Args:
        keys: of the job's cells.
        entries: by key, what all processes have found, the furthest first.
        snapshots: by name, the files that this process has read.
    """

    def __init__(
        self,
        folder: Path,
        keys: Sequence[str],
        trials: range,
        entries: Mapping[str, Sequence[Entry]],
        snapshots: Mapping[str, Arrays],
    ) -> None:
        name = digest([*keys, str(trials)])[:16]
        self.path, self._keys = folder / f"progress-{name}-{hosts.share()[0]}.npz", keys
        self.steps_done = 0
        self._untouched = np.ones((len(keys), len(trials)), bool)
        renumberings = collections.defaultdict(list)
        for cell, key in enumerate(keys):
            for entry in entries.get(key, ()):
                if _claim(self._untouched[cell], trials, entry):
                    self.steps_done += entry.steps_done
                    renumberings[entry.file].append((entry.cell, cell))
        self._parts = [
            (snapshots[k], np.array(v)) for k, v in renumberings.items() if k in snapshots
        ]

    def restore(self, execution: Execution) -> None:
        execution.untouched = self._untouched
        while self._parts:
            execution.restore(*self._parts.pop())
        self._saved_at, self._saved_steps = time.monotonic(), execution.steps_done()

    def save_if_due(self, execution: Execution) -> None:
        if time.monotonic() - self._saved_at >= SAVE_SECONDS:
            self.save(execution)

    def save(self, execution: Execution) -> None:
        if (steps := execution.steps_done()) != self._saved_steps:
            arrays = execution.snapshot() | {"keys": np.array(self._keys, bytes)}
            arrays["contents"] = np.array(sorted(arrays))
            with storage.replacing(self.path) as file:
                np.savez(file, **cast(Any, arrays))
        self._saved_at, self._saved_steps = time.monotonic(), steps


class Folder:
    """Entering it takes the lock, checks that it is this study's, and reads it.

    Args:
        study: the settings without which nothing in the folder could be of use.
        wanted: for each stage of each job, its cells' keys and its trials.
    """

    def __init__(
        self,
        path: storage.PathLike,
        study: Mapping[str, Any],
        wanted: Mapping[Hashable, tuple[Sequence[str], range]],
    ) -> None:
        self.path, self._wanted = Path(path).expanduser(), wanted
        self._manifest, self._study = self.path / "study.json", {"format": _FORMAT, **study}
        self._keys = {key for keys, _ in wanted.values() for key in keys}
        self._snapshots: dict[str, Arrays] = {}

    def __enter__(self) -> Self:
        process, processes = hosts.share()
        self._require_same()  # before the lock too, which is a new file
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            stack.enter_context(storage.locked(self.path / f"process-{process}.lock"))
            self._require_same()
            for path in self.path.glob("progress-*-*.npz"):
                if _writer(path) % processes == process and (arrays := self._read(path)):
                    self._snapshots[path.name] = arrays
            if not self._manifest.exists():
                storage.write_whole(self._manifest, json.dumps(self._study, indent=1).encode())
            for scratch in self.path.glob(f"progress-*-{process}.npz.*{storage.SCRATCH_SUFFIX}"):
                scratch.unlink(missing_ok=True)  # left by a process that was killed while it wrote
            self._lock = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def checkpoints(self) -> dict[Hashable, Checkpoint]:
        """Every process must call this: all choose alike from what all have read."""
        own: dict[tuple[str, str, int], list[list[int]]] = collections.defaultdict(list)
        for name, arrays in self._snapshots.items():
            keys = arrays["keys"].astype(str).tolist()
            for cell, *span in arrays["begun"].tolist():
                own[keys[cell], name, cell].append(span)
        entries = collections.defaultdict(list)
        for text in hosts.exchange_text(json.dumps(list(own.items()))):
            for (key, name, cell), spans in json.loads(text):
                entries[key].append(Entry(name, cell, spans))
        for rivals in entries.values():
            rivals.sort(key=lambda entry: (-entry.steps_done, entry))
        snapshots, self._snapshots = self._snapshots, {}
        return {
            name: Checkpoint(self.path, keys, trials, entries, snapshots)
            for name, (keys, trials) in self._wanted.items()
        }

    def _read(self, path: Path) -> Arrays | None:
        """A file's arrays, if it holds any of this study's cells."""
        with path.open("rb") as file:
            try:
                if zipfile.ZipFile(file).testzip() is not None:
                    raise ValueError("a checksum does not match")
                file.seek(0)
                arrays = np.load(file, allow_pickle=False)
                if sorted([*arrays["contents"].tolist(), "contents"]) != sorted(arrays):
                    raise ValueError("a part is missing")
                return None if self._keys.isdisjoint(arrays["keys"].astype(str)) else dict(arrays)
            except MemoryError:
                raise
            except Exception as error:  # a damaged archive fails in many ways
                raise _damaged(path, error, "to run its trials again") from error

    def _require_same(self) -> None:
        if not self._manifest.exists():
            return
        try:
            saved = dict(json.loads(self._manifest.read_bytes()))
        except (ValueError, TypeError) as error:
            raise _damaged(self._manifest, error, "to carry on") from error
        if saved.get("format") != _FORMAT:
            raise RefusalError(
                f"{self.path} was written by another version of jaxbandits, and only that version "
                f"can continue it. {_ADVICE}"
            )
        for what, here in self._study.items():
            if (there := saved.get(what)) != here:
                raise RefusalError(
                    f"{self.path} holds a different study: its {what} is {there}, and this one's "
                    f"is {here}. {_ADVICE}"
                )


def _claim(untouched: np.ndarray, trials: range, entry: Entry) -> bool:
    """Mark an entry's trials as begun, if all are wanted and no other entry has given them."""
    if not all(trials.start <= first and end <= trials.stop for first, end, _ in entry.spans):
        return False
    parts = [untouched[first - trials.start : end - trials.start] for first, end, _ in entry.spans]
    if free := all(part.all() for part in parts):
        for part in parts:
            part[:] = False
    return free


def _writer(path: Path) -> int:
    """The number of the process that wrote a file. A copy under another name is process 0's."""
    number = path.stem.rpartition("-")[2]
    return int(number) if number.isdecimal() else 0


def _damaged(path: Path, error: Exception, purpose: str) -> RefusalError:
    return RefusalError(
        f"{path} is damaged ({error}). Nothing was changed. Delete that one file {purpose}."
    )
