"""The marker that stands in for a parameter which takes several values."""

from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from jaxbandits.core.errors import RefusalError
from jaxbandits.core.fields import count_argument


class Sweep:
    """Several values for one parameter; each becomes a cell of the result.

    Different sweeps form a grid. One sweep used in several places is one axis.

    Args:
        values: numbers, arrays, priors or anything else that the parameter accepts.
        name: the result's dimension; by default, the parameter's name.
        labels: the dimension's coordinates; by default, the values.
        axis: sweeps with the same `axis` move together along one dimension of that name.
    """

    def __init__(
        self,
        values: Iterable[Any],
        name: str | None = None,
        labels: Iterable[Any] | None = None,
        axis: str | None = None,
    ) -> None:
        self.values = _as_tuple(values)
        for word in (name, axis):
            if word is not None and not (isinstance(word, str) and word.isidentifier()):
                raise RefusalError(f"A Sweep cannot be named {word!r}: use letters, digits and _.")
        self.name, self.axis = name, axis
        self.labels = None if labels is None else _as_tuple(labels)
        if self.labels is not None and len(self.labels) != len(self.values):
            raise RefusalError(f"A Sweep of {len(self)} values has {len(self.labels)} labels.")

    @classmethod
    def random(
        cls, count: int, *, seed: int = 0, axis: str = "sample", **sources: Any
    ) -> tuple["Sweep", ...]:
        """Random search: a sweep of `count` independent draws for each source, all on one axis.

        A source is a list of choices, or a SciPy distribution such as `stats.loguniform(0.1, 9)`.
        """
        count, sweeps = count_argument("count", count), []
        for name, source in sources.items():
            rng = np.random.default_rng([seed, *name.encode()])
            if hasattr(source, "rvs"):
                values = source.rvs(count, random_state=rng)
            else:
                choices = _as_tuple(source)
                values = [choices[i] for i in rng.integers(len(choices), size=count)]
            sweeps.append(cls(values, name, axis=axis))
        return tuple(sweeps)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        values = repr(list(self.values)) if len(self) <= 12 else f"<{len(self)} values>"
        return f"Sweep({values}, name={self.name!r})" if self.name else f"Sweep({values})"


def _as_tuple(values: Iterable[Any]) -> tuple[Any, ...]:
    if isinstance(values, jax.Array | np.ndarray):
        values = _as_typed(np.array(values)).tolist()
    if isinstance(values, str | set | Mapping) or not isinstance(values, Iterable):
        raise RefusalError(f"Sweep({values!r}): give a list of values, such as Sweep([0.1, 1]).")
    if not (
        given := tuple(_as_typed(v).item() if isinstance(v, np.generic) else v for v in values)
    ):
        raise RefusalError("Sweep([]) is empty: give it at least one value.")
    return given


def _as_typed(values: Any) -> Any:
    """A float32's 0.1 as 0.1, so that `sel` finds it. It rounds back to the same float32."""
    return values.astype(str).astype(float) if values.dtype == np.float32 else values
