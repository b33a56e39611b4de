"""The memory and cores that Linux's control groups leave to a process, as in Slurm or Docker."""

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")

# By the type of file system: the limit, the use, and the prefix of the whole subtree's statistics.
_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}


def free_memory() -> float:
    """Under the tightest limit of this process's group and those above it; infinite if none."""
    return min((_free_in(*group) for group in _groups(PROCESS, "memory")), default=math.inf)


def cpu_quota() -> float:
    """In cores, under the tightest limit; infinite if none."""
    return min((_quota_in(*group) for group in _groups(PROCESS, "cpu")), default=math.inf)


def _quota_in(folder: Path, kind: str) -> float:
    names = ["cpu.max"] if kind == "cgroup2" else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    try:
        quota, period = (
            int(word) for name in names for word in (folder / name).read_text().split()
        )
    except (OSError, ValueError):  # no controller here, or a quota of "max"
        return math.inf
    return quota / period if quota > 0 else math.inf


def _free_in(folder: Path, kind: str) -> float:
    limit, usage, prefix = _FILES[kind]
    try:
        free = int((folder / limit).read_text()) - int((folder / usage).read_text())
    except (OSError, ValueError):  # no controller here, or a limit of "max"
        return math.inf
    with contextlib.suppress(OSError, ValueError):  # the kernel drops cached files before it kills
        counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        free += sum(int(counts.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
    return max(free, 0)


@functools.cache
def _groups(process: Path, controller: str) -> list[tuple[Path, str]]:
    try:
        return list(
            _find(controller, *((process / name).read_text() for name in ("cgroup", "mountinfo")))
        )
    except (OSError, ValueError):  # not Linux
        return []


def _find(controller: str, memberships: str, mounts: str) -> Iterator[tuple[Path, str]]:
    own = {}
    for _, controllers, path in (line.split(":", 2) for line in memberships.splitlines()):
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in mounts.splitlines():
        place, _, system = line.partition(" - ")
        (root, point), (kind, *_, options) = place.split()[3:5], system.split()
        if kind in own and (kind == "cgroup2" or controller in options.split(",")):
            # A container mounts only its own part of the tree.
            inside = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            yield from ((Path(point, folder), kind) for folder in (inside, *inside.parents))
