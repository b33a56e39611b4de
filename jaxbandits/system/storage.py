"""Writes a file whole or not at all, and keeps a second process out of a folder."""

import contextlib
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import filelock

from jaxbandits.components.errors import RefusalError

PathLike = str | os.PathLike[str]
SCRATCH_SUFFIX = ".partial"


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A scratch file that takes the place of `path` only once it is complete and on the disk."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}{SCRATCH_SUFFIX}")
    try:
        with scratch.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        message = f"{error.strerror}: could not write {path}, which is left as it was"
        raise OSError(error.errno, message) from error
    finally:
        scratch.unlink(missing_ok=True)


def write_whole(path: PathLike, content: bytes | memoryview) -> None:
    with replacing(path) as file:
        file.write(content)


def locked(path: Path) -> contextlib.AbstractContextManager[object]:
    """Hold the lock at `path`, which ends with this process, if the file system has such locks.

    Elsewhere filelock falls back on a marker, which a job killed on another node leaves for good.
    """
    if not _has_locks(path.parent):
        return contextlib.nullcontext()
    try:
        return filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise RefusalError(
            f"Another process is using {path.parent}: wait for it, or choose another folder."
        ) from None


def _has_locks(folder: Path) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder) as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:  # ENOSYS, ENOLCK or EOPNOTSUPP, by the file system
            return False
    return True
