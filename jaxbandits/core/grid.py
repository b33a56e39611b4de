"""The cells that the sweeps inside a policy and an environment span."""

import contextlib
import functools
import itertools
import math
import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np

from jaxbandits.components.component import Component, find_sweeps
from jaxbandits.components.errors import RefusalError
from jaxbandits.components.labels import label
from jaxbandits.components.sweep import Places, Sweep, fixed_at
from jaxbandits.core.environment import Environment
from jaxbandits.core.policy import Policy

Path = tuple[str, ...]


class Grid:
    """Named axes, in the order of the fields: the policy's, the environment's, the horizon's.

    Attributes:
        names: the name of each sweep that was listed by hand, and not derived from others.
        axes: each dimension's sweeps; several, where they move together.
        coordinates: for xarray, by name: the dimension, and the values along it.
        env_axes: the dimensions along which the environment or the horizon changes.
    """

    def __init__(
        self,
        policy: Policy | Sweep,
        env: Environment | Sweep | None,
        reserved: Collection[str],
        horizon: int | Sweep | None = None,
    ) -> None:
        self.policy, self.env, self._horizon = policy, env, horizon
        uses = _uses({"policy": policy, "env": env, "horizon": horizon})
        shared = {sweep.axis for sweep in uses if sweep.axis}
        if clashes := shared & set(reserved):
            raise RefusalError(
                f"Sweep(axis={clashes.pop()!r}): results use that name; choose another."
            )
        paths = {sweep: path for sweep, (path, _) in uses.items()}
        self.names = dict(zip(paths, _names(paths, {*reserved, *shared}), strict=True))

        self.axes: dict[str, list[Sweep]] = {}
        self.coordinates: dict[str, tuple[str, np.ndarray]] = {}
        for sweep, name in self.names.items():
            axis = sweep.axis or name
            members = self.axes.setdefault(axis, [])
            members.append(sweep)
            if len(sweep) != len(members[0]):
                raise RefusalError(f"The sweeps on axis {axis!r} differ in length: {members}.")
            self.coordinates[axis] = (axis, np.arange(len(sweep)))
            self.coordinates[name] = (axis, _coordinate(name, sweep, uses[sweep][1]))
        self.shape = tuple(len(members[0]) for members in self.axes.values())
        self.size = math.prod(self.shape)
        self.env_axes = self.axes_of((env, horizon))
        self.sweeps_horizon = isinstance(horizon, Sweep)

    def axes_of(self, value: Any) -> list[str]:
        return list({source.axis or self.names[source]: None for source in sources_in(value)})

    def places(self, index: Sequence[SupportsIndex]) -> Places:
        pairs = zip(self.axes.values(), index, strict=True)
        return {members[0].dimension: operator.index(i) for members, i in pairs}

    def cell(self, index: Sequence[SupportsIndex]) -> tuple[Policy, Environment]:
        """The policy and environment at one index, built and so checked like any other."""
        places = self.places(index)
        return fixed(self.policy, places), fixed(self.env, places)

    def horizon_at(self, index: Sequence[SupportsIndex]) -> int:
        return int(fixed(self._horizon, self.places(index)))

    @functools.cached_property
    def horizons(self) -> np.ndarray:
        """Each cell's, in the order of `cells`."""
        own = self.axes_of(self._horizon)
        shape = [
            size if axis in own else 1 for axis, size in zip(self.axes, self.shape, strict=True)
        ]
        along = np.reshape([*map(self.horizon_at, np.ndindex(*shape))], shape)
        return np.broadcast_to(along, self.shape).ravel()

    def cells(self) -> Iterator[tuple[Policy, Environment]]:
        return map(self.cell, itertools.product(*map(range, self.shape)))

    def locate(self, selection: Mapping[str, Any]) -> tuple[int, ...]:
        """The index of the cell with the given coordinate on each axis."""
        if set(selection) != set(self.axes):
            names = ", ".join(f"{name}=..." for name in self.axes) or "no cell: nothing is swept"
            raise RefusalError(f"Name {names}; got {sorted(selection)}.")
        known = {name: self.coordinates[name][1].tolist() for name in self.axes}
        return tuple(position(name, known[name], selection[name]) for name in self.axes)


def position(name: str, known: list[Any], value: Any) -> int:
    """Where `value` is among a dimension's coordinates. 0.3 finds 0.1 * 3."""
    if np.ndim(value) == 0 and value in known:
        return known.index(value)
    for place, own in enumerate(known):
        with contextlib.suppress(TypeError, ValueError):  # a command line gives numbers as text
            if label(own) == label(value) or math.isclose(own, float(value), rel_tol=1e-12):
                return place
    raise RefusalError(f"{name}={value!r} is not in the sweep: choose from {known}.")


def sources_in(value: Any) -> list[Sweep]:
    return list({source: None for _, sweep in find_sweeps(value) for source in sweep.sources})


def fixed(value: Any, places: Places) -> Any:
    """`value` with its sweeps held at `places`. Those along other dimensions remain."""
    return substitute(value, lambda sweep: fixed_at(sweep, places))


def substitute(value: Any, choose: Callable[[Sweep], Any]) -> Any:
    if isinstance(value, Sweep):
        return choose(value)
    if isinstance(value, Component):
        given = value.parameters()
        parts = substitute(given, choose)
        return value if parts is given else type(value)(**parts)
    if not any(find_sweeps(value)):
        return value  # the same object, so that cells share a large array
    if isinstance(value, dict):
        return {name: substitute(part, choose) for name, part in value.items()}
    return type(value)(substitute(part, choose) for part in value)


def _uses(study: Mapping[str, Any]) -> dict[Sweep, tuple[Path, Sweep]]:
    """For each source, the parameter that would name it, and the sweep that gives its values.

    A dimension named after a parameter must hold that parameter's values, not their source's.
    """
    found: dict[Sweep, list[tuple[Path, Sweep]]] = {}
    for path, sweep in find_sweeps(study):
        if any(find_sweeps(sweep.values)):
            raise RefusalError(
                f"The sweep of {'.'.join(path)} has sweeps inside its values: use jb.compare, or "
                "give map all of them, as in a.map(function, b)."
            )
        for source in sweep.sources:
            found.setdefault(source, []).append((path, sweep))
    uses = {}
    for source, own in found.items():
        path, sweep = min(own, key=lambda use: len(use[1].derived_from))
        if not source.name and len(sweep.sources) > 1:
            raise RefusalError(
                f"{'.'.join(path)} is worked out from several sweeps: give {source} a name=."
            )
        uses[source] = (path, source if source.name else sweep)
    return uses


def _names(paths: Mapping[Sweep, Path], reserved: Collection[str]) -> list[str]:
    given = [sweep.name for sweep in paths if sweep.name]
    for name in given:
        if name in reserved:
            raise RefusalError(f"Sweep(name={name!r}): results use that name; choose another.")
        if given.count(name) > 1:
            raise RefusalError(
                f"Two sweeps are named {name!r}: rename one, or use the same Sweep object twice."
            )
    options = {sweep: _spellings(path) for sweep, path in paths.items() if not sweep.name}
    names: list[str] = []
    for sweep in paths:
        rivals = (name for other in options if other is not sweep for name in options[other])
        taken = {*reserved, *given, *rivals}
        free = [name for name in options.get(sweep, []) if name not in taken]
        if not sweep.name and not free:
            raise RefusalError(f"Give the sweep of {'.'.join(paths[sweep])} a name= of its own.")
        names.append(sweep.name or free[0])
    return names


def _spellings(path: Path) -> list[str]:
    """From plain to fully qualified: a, policy_a, policy_prior_a."""
    last_field = max(i for i, part in enumerate(path) if not part.isdigit())
    plain = "_".join(path[last_field:])
    # A dict's key can be any text, and a saved file's names cannot.
    return [re.sub(r"\W", "_", name) for name in (plain, f"{path[0]}_{plain}", "_".join(path))]


def _coordinate(name: str, source: Sweep, shown: Sweep) -> np.ndarray:
    values = source.labels or shown.values
    numeric = all(isinstance(value, int | float) for value in values)
    labels = np.array(values if numeric else [label(value) for value in values])
    if source.axis or len(set(labels.tolist())) == len(labels):
        return labels
    if numeric:
        remedy = "Give each once" if shown is source else f"Give {source} a name="
        raise RefusalError(f"The sweep of {name} repeats a value: {shown}. {remedy}.")
    return np.array([f"{place}: {text}" for place, text in enumerate(labels)])
