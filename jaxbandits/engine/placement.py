"""Which devices a study runs on."""

import platform
import re
from typing import Any

import jax

from jaxbandits.engine.backend import CPU, plain_is_chosen
from jaxbandits.engine.tile import Tile

_PLAIN = ", plain back end"

# Rough, and in the accelerator's favour: a mistake near the boundary costs a few seconds.
_OPERATIONS_A_SECOND = 2e10  # on one core
_EXTRA_COMPILATION = 5.0  # seconds, on an accelerator
_SECONDS_A_STEP = 4e-6  # an accelerator's launches, however few the trials


def local_devices() -> tuple[Any, ...]:
    """Every device of this process, or only those that `jax.default_device` names."""
    chosen = _named()
    return (chosen,) if isinstance(chosen, jax.Device) else tuple(jax.local_devices(backend=chosen))


def may_move_to_cpu(devices: tuple[Any, ...]) -> bool:
    """Whether the study is bound for an accelerator that the user has not asked for."""
    platforms = jax.config.values["jax_platforms"] or "cpu"
    return devices[0].platform != "cpu" and _named() is None and "cpu" in platforms


def cpu_finishes_first(tiles: dict[Tile, int], horizon: int) -> bool:
    """`tiles` holds how many of each of its own tiles the CPU would run."""
    if plain_is_chosen():  # one trial at a time
        return True
    threads = CPU.threads()
    work = sum(
        tile.operations * tile.lanes.width * max(n / threads, 1) for tile, n in tiles.items()
    )
    accelerator = len(tiles) * (_EXTRA_COMPILATION + horizon * _SECONDS_A_STEP)
    return horizon * work / _OPERATIONS_A_SECOND < accelerator


def describe(device: Any) -> str:
    return f"{device.device_kind} ({platform.machine()})" + _PLAIN * plain_is_chosen()


def continued(place: str, done: int, device: str) -> str:
    """The description of where a trial ran, once it has moved to `device` after `done` steps."""
    return place if devices_in(place)[-1] == device else f"{place} to step {done}, then {device}"


def devices_in(place: str) -> list[str]:
    return re.split(r" to step \d+, then ", place)


def was_plain(place: str) -> bool:
    return place.endswith(_PLAIN)


def like(place: str) -> Any:
    """A value for `jax.default_device` that runs a job of any size there, unless one is named."""
    return _named() or ("cpu" if place.startswith("cpu") else jax.default_backend())


def _named() -> Any:
    return jax.config.values["jax_default_device"]
