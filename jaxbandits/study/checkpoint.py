"""A folder in which a study's progress survives the process."""

import contextlib
import json
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import filelock
import numpy as np

from jaxbandits.core import storage
from jaxbandits.core.errors import RefusalError
from jaxbandits.engine import hosts
from jaxbandits.engine.execution import Execution

SAVE_SECONDS = 20.0
_ADVICE = "Nothing was changed. Choose another folder, or delete this one to start again."


class Checkpoint:
    """The progress of one policy of a study, in one file."""

    def __init__(self, path: Path, stamp: str) -> None:
        self.path, self._stamp = path, stamp
        self._saved_at = time.monotonic()
        self._snapshot = self._read() if path.exists() else None

    def restore(self, execution: Execution) -> None:
        if self._snapshot is not None:
            execution.restore(self._snapshot)
        self._snapshot, self._saved_at = None, time.monotonic()

    def save_if_due(self, execution: Execution) -> None:
        if time.monotonic() - self._saved_at >= SAVE_SECONDS:
            self.save(execution)

    def save(self, execution: Execution) -> None:
        arrays = execution.snapshot() | {"stamp": np.array(self._stamp)}
        arrays["contents"] = np.array(sorted(arrays))
        with storage.replacing(self.path) as file:
            np.savez(file, **cast(Any, arrays))
        self._saved_at = time.monotonic()

    def _read(self) -> dict[str, np.ndarray]:
        with self.path.open("rb") as file:
            try:
                if zipfile.ZipFile(file).testzip() is not None:
                    raise ValueError("a checksum does not match")
                file.seek(0)
                arrays = dict(np.load(file, allow_pickle=False))
                if arrays.pop("contents").tolist() != sorted(arrays):
                    raise ValueError("a part is missing")
            except Exception as error:  # a damaged archive fails in many ways
                raise RefusalError(f"{self.path} is damaged ({error}). {_ADVICE}") from error
        if str(arrays.pop("stamp")) != self._stamp:
            raise RefusalError(f"{self.path} belongs to a different study. {_ADVICE}")
        return arrays


@contextlib.contextmanager
def claimed(
    folder: storage.PathLike, study: dict[str, dict[str, Any]]
) -> Iterator[list[Checkpoint]]:
    """Lock the folder, check that it is this study's, and give a checkpoint for each policy.

    `study` holds, for each policy's name, everything that its numbers depend on.
    """
    folder, process = Path(folder).expanduser(), hosts.share()[0]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / f"process-{process}.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise RefusalError(f"Another process is using {folder}. Nothing was changed.") from None
    with lock:
        manifest = folder / "study.json"
        if known := manifest.exists():
            _require_same(manifest, study)
        checkpoints = [
            Checkpoint(folder / f"policy-{number}-process-{process}.npz", json.dumps(identity))
            for number, identity in enumerate(study.values())
        ]
        if not known:
            storage.write_whole(manifest, json.dumps(study, indent=1).encode())
        for scratch in folder.glob(f"policy-*-process-{process}.npz.*{storage.SCRATCH_SUFFIX}"):
            scratch.unlink()  # left by a process that was killed while it wrote
        yield checkpoints


def _require_same(manifest: Path, study: dict[str, dict[str, Any]]) -> None:
    try:
        saved = {
            name: dict(identity) for name, identity in json.loads(manifest.read_bytes()).items()
        }
    except (ValueError, TypeError, AttributeError) as error:
        raise RefusalError(f"{manifest} is damaged ({error}). {_ADVICE}") from error
    differences: list[tuple[str, Any, Any]] = [("policies", list(saved), list(study))]
    for name in saved.keys() & study.keys():
        differences += [(key, saved[name].get(key), value) for key, value in study[name].items()]
    for what, there, here in differences:
        if there != here:
            raise RefusalError(
                f"{manifest.parent} holds a different study: its {what} is {there}, and this "
                f"one's is {here}. {_ADVICE}"
            )
