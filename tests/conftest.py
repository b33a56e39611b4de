import gc
import os
from pathlib import Path

import jax
import matplotlib
import pytest

from jaxbandits.engine import block

matplotlib.use("Agg")
# An accidental broadcast is how one axis gets mistaken for another.
jax.config.update("jax_numpy_rank_promotion", "raise")

# Most of the suite's time is compilation. Workers and subprocesses share what they compile.
for name, value in {
    "jax_compilation_cache_dir": str(Path(__file__).parent.parent / ".jax_cache"),
    "jax_persistent_cache_min_compile_time_secs": 0.1,
    "jax_traceback_in_locations_limit": 0,
}.items():
    jax.config.update(name, type(value)(os.environ.setdefault(name.upper(), str(value))))
# Tracing makes millions of objects that live on, and the collector would keep walking them.
gc.set_threshold(100_000, 20, 100)

_COMPILATIONS = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, **__: event.endswith("backend_compile_duration") and _COMPILATIONS.append(1)
)


@pytest.fixture
def compilations():
    """A function that gives the number of XLA compilations since it was last called."""

    def count():
        found = len(_COMPILATIONS)
        _COMPILATIONS.clear()
        return found

    count()
    return count


@pytest.fixture
def steps_run(monkeypatch):
    """Counts the trial-steps that are really simulated."""
    counts, advance = [], block.Block.advance

    def counting(self, steps):
        done = advance(self, steps)
        if done:
            counts.append(done * int(self.real.sum()))
        return done

    monkeypatch.setattr(block.Block, "advance", counting)
    return counts
