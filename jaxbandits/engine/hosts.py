"""Brings together the shares of a study that several processes ran under `jax.distributed`."""

import contextlib
import io
import itertools
import time
from collections.abc import Iterator
from typing import Any, cast

import jax
import numpy as np
from jax._src import distributed  # JAX has no public way to its coordination service
from jax.experimental import multihost_utils

_MEETINGS = itertools.count()
_LONGEST_PAUSE = 1.0  # seconds


def share() -> tuple[int, int]:
    """This process's number, and how many there are."""
    return jax.process_index(), jax.process_count()


def exchange(arrays: dict[str, np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
    """Each process's arrays in turn, on every process. All must consume the whole iterator."""
    own, count = share()
    if count == 1:
        yield arrays
        return
    # As bytes, because JAX would round float64 to float32.
    buffer = io.BytesIO()
    np.savez(buffer, **cast(Any, arrays))
    content = np.frombuffer(buffer.getbuffer(), np.uint8)
    with _all_present():
        size = np.array([content.size], np.uint64).view(np.uint32)
        sizes = multihost_utils.process_allgather(size)
    for source, length in enumerate(np.ascontiguousarray(sizes).view(np.uint64).ravel().tolist()):
        words = np.zeros(-(-length // 4), np.uint32)
        if source == own:
            words.view(np.uint8)[:length] = content
        words = multihost_utils.broadcast_one_to_all(words, is_source=source == own)
        yield dict(np.load(io.BytesIO(np.asarray(words).view(np.uint8)[:length].tobytes())))


def exchange_text(text: str) -> list[str]:
    return [str(arrays["text"]) for arrays in exchange({"text": np.array(text)})]


@contextlib.contextmanager
def _all_present() -> Iterator[None]:
    """Wait for the others, however long they take, and then run one collective operation.

    XLA aborts a process that waits half an hour inside one. JAX's own heartbeat still ends the
    wait if another process has died.
    """
    client: Any = distributed.global_state.client
    if client is None:  # a TPU pod needs no `jax.distributed.initialize`
        yield
        return
    (own, count), folder, pause = share(), f"jaxbandits/{next(_MEETINGS)}/", 1e-3
    client.key_value_set(f"{folder}{own}", "here")
    while len(client.key_value_dir_get(folder)) < count:
        time.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
    yield
    client.key_value_delete(f"{folder}{own}")  # all have seen it, since all have taken part
