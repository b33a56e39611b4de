"""The marker that stands in for a parameter which takes several values."""

import itertools
import math
import numbers
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NoReturn

import jax
import numpy as np

from jaxbandits.components.errors import RefusalError
from jaxbandits.components.fields import count_argument

Places = Mapping[Hashable, int]  # a position along each dimension, by `Sweep.dimension`

# Beside the ufuncs. Others, such as np.max, could as well mean all of a sweep's values together.
_BY_CELL = (
    *(np.round, np.around, np.clip, np.where, np.isclose, np.interp),
    *(np.linspace, np.geomspace, np.logspace, np.append, np.repeat, np.tile),
)


def _forward(function: Callable[..., Any]) -> Callable[..., "Sweep"]:
    return lambda self, *others: _derive(function, self, *others)


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[..., "Sweep"]:
    return lambda self, other: _derive(function, other, self)


class Sweep:
    """Several values for one parameter; each becomes a cell of the result.

    Different sweeps form a grid. One sweep used in several places is one axis. Arithmetic,
    comparisons, NumPy's elementwise functions and `map` give sweeps that stay on that axis.

    >>> gap = Sweep([0.25, 0.5], name="gap")
    >>> (1 - gap).values
    (0.75, 0.5)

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
        self.derived_from: tuple[Sweep, ...] = ()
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

    def map(self, function: Callable[..., Any], *others: Any) -> "Sweep":
        """`function` of each value, on this sweep's axis; with `others`, of each cell's values.

        As in `T.map(lambda T, gap: round(np.log(T) / gap**2), gap)`. It runs at once, and saved
        results keep its values.
        """
        return _derive(function, self, *others)

    @property
    def sources(self) -> tuple["Sweep", ...]:
        """The sweeps that were listed by hand, and that give this one its dimensions."""
        return self.derived_from or (self,)

    @property
    def dimension(self) -> Hashable:
        """Of a source. It is the same for those that move together."""
        return self.axis or self

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        listed = [v.tolist() if isinstance(v, np.ndarray) else v for v in self.values[:12]]
        values = repr(listed) if len(self) <= 12 else f"<{len(self)} values>"
        if self.derived_from:
            return f"Sweep({values} from {', '.join(s.name or repr(s) for s in self.sources)})"
        return f"Sweep({values}, name={self.name!r})" if self.name else f"Sweep({values})"

    __add__, __radd__ = _forward(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _forward(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _forward(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _forward(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _forward(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _forward(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _forward(operator.pow), _reflected(operator.pow)
    __matmul__, __rmatmul__ = _forward(operator.matmul), _reflected(operator.matmul)
    __and__, __rand__ = _forward(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _forward(operator.or_), _reflected(operator.or_)
    __neg__, __pos__, __abs__ = _forward(operator.neg), _forward(operator.pos), _forward(abs)
    __round__, __floor__, __ceil__ = _forward(round), _forward(math.floor), _forward(math.ceil)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        return self._compared(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self._compared(operator.ne, other)

    def _compared(self, function: Callable[[Any, Any], Any], other: object) -> Any:
        comparable = isinstance(other, numbers.Number | str | Sweep)
        return _derive(function, self, other) if comparable else NotImplemented

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or "out" in options or ufunc.nout > 1:
            return NotImplemented
        return _derive(ufunc, *inputs, **options)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> "Sweep":
        if function not in _BY_CELL:
            name = f"np.{function.__name__}"
            raise RefusalError(
                f"{name} of {self} is ambiguous: write sweep.map({name}) for each value, or "
                f"{name}(sweep.values) for them all."
            )
        return _derive(function, *args, **kwargs)

    def __bool__(self) -> NoReturn:
        raise RefusalError(
            f"{self} has a value in each cell, so if, and, or, min and max cannot decide on it: "
            "use np.where(sweep > 0, a, b), np.maximum, or sweep.map(lambda value: ...)."
        )

    def __float__(self) -> NoReturn:
        raise RefusalError(
            f"{self} is not one number: use a NumPy function, such as np.log(sweep), or "
            "sweep.map(lambda value: ...)."
        )

    __index__ = __float__


def positions(sources: Iterable[Sweep]) -> list[Places]:
    """Every cell that `sources` span, the last dimension fastest."""
    sizes = _sizes(sources)
    indices = itertools.product(*map(range, sizes.values()))
    return [dict(zip(sizes, index, strict=True)) for index in indices]


def derived(sources: Iterable[Sweep], values: Iterable[Any]) -> Sweep:
    """The sweep with a value for each of `positions(sources)`."""
    sweep = Sweep(values)
    sweep.derived_from = tuple(dict.fromkeys(sources))
    return sweep


def fixed_at(sweep: Sweep, places: Places) -> Any:
    """The value at `places`; if they leave some of its dimensions free, a sweep along those."""
    free = [source for source in sweep.sources if source.dimension not in places]
    if len(free) == len(sweep.sources):
        return sweep
    if free:
        return derived(free, [fixed_at(sweep, {**places, **rest}) for rest in positions(free)])
    index = 0
    for dimension, size in _sizes(sweep.sources).items():
        index = index * size + places[dimension]
    return sweep.values[index]


def _sizes(sources: Iterable[Sweep]) -> dict[Hashable, int]:
    sizes: dict[Hashable, int] = {}
    for source in sources:
        if sizes.setdefault(source.dimension, len(source)) != len(source):
            raise RefusalError(
                f"The sweeps on axis {source.axis!r} differ in length: give {source} "
                f"{sizes[source.dimension]} values too."
            )
    return sizes


def _derive(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Sweep:
    leaves, structure = jax.tree.flatten(
        (args, kwargs), is_leaf=lambda part: not isinstance(part, list | tuple | dict)
    )
    sources = [source for leaf in leaves if isinstance(leaf, Sweep) for source in leaf.sources]

    def value_at(places: Places) -> Any:
        own = [fixed_at(leaf, places) if isinstance(leaf, Sweep) else leaf for leaf in leaves]
        args, kwargs = jax.tree.unflatten(structure, own)
        return function(*args, **kwargs)

    return derived(sources, [value_at(places) for places in positions(sources)])


def _as_tuple(values: Iterable[Any]) -> tuple[Any, ...]:
    if isinstance(values, jax.Array | np.ndarray):
        values = _as_typed(np.array(values))
        values = list(values) if np.ndim(values) else values.tolist()
    if isinstance(values, str | set | Mapping) or not isinstance(values, Iterable):
        raise RefusalError(f"Sweep({values!r}): give a list of values, such as Sweep([0.1, 1]).")
    if not (given := tuple(map(_as_python, values))):
        raise RefusalError("Sweep([]) is empty: give it at least one value.")
    return given


def _as_python(value: Any) -> Any:
    scalar = isinstance(value, np.generic | np.ndarray | jax.Array) and not value.ndim
    if scalar and value.dtype.kind not in "mM":  # a time in nanoseconds would become an integer
        return _as_typed(np.asarray(value)).item()
    return value


def _as_typed(values: np.ndarray) -> Any:
    """A float32's 0.1 as 0.1, so that `sel` finds it. It rounds back to the same float32."""
    return values.astype(str).astype(float) if values.dtype == np.float32 else values
