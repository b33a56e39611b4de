"""What this process may use of the machine."""

import math
import os

import psutil

from jaxbandits.system import cgroups


def cores() -> int:
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()
    return math.ceil(min(allowed or 1, cgroups.cpu_quota()))


def free_memory() -> float:
    return min(psutil.virtual_memory().available, cgroups.free_memory())
