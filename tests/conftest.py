import jax
import matplotlib
import pytest

from jaxbandits.engine import block

matplotlib.use("Agg")
# An accidental broadcast is how one axis gets mistaken for another.
jax.config.update("jax_numpy_rank_promotion", "raise")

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
