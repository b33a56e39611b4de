"""The progress bar."""

import math
import sys
from typing import Any

from tqdm.auto import tqdm

_QUIET_SECONDS = 2  # a shorter run shows no progress bar unless it is asked to
_LOG_SPACING = 0.25  # of the time so far: about 45 updates in four hours, and 60 in a week


class ProgressBar(tqdm):
    """`wanted` is the user's `progress=`. A log file keeps every update, so there they thin out."""

    def __init__(self, wanted: bool | None, **options: Any) -> None:
        self._logged = not (_is_terminal() or "ipykernel" in sys.modules)
        super().__init__(
            disable=wanted is False,
            delay=0 if wanted else _QUIET_SECONDS,
            leave=bool(wanted),
            mininterval=1 if self._logged else 0.1,
            maxinterval=math.inf if self._logged else 10,
            miniters=1,
            **options,
        )

    def update(self, n: float = 1) -> Any:
        if self._logged and not self.disable:
            self.mininterval = max(_LOG_SPACING * (self.last_print_t - self.start_t), 1)
        return super().update(n)


def _is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
