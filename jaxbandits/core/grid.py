"""The cells that the sweeps inside a policy and an environment span."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np

from jaxbandits.core.component import Component, brief, find_sweeps
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import RefusalError
from jaxbandits.core.policy import Policy
from jaxbandits.core.sweep import Sweep


class Grid:
    """Named axes, in the order of the fields: the policy's sweeps, then the environment's.

    Attributes:
        axes: each dimension's sweeps; several, where they move together.
        coordinates: for xarray, by name: the dimension, and the values along it.
        env_axes: the dimensions along which the environment changes.
    """

    def __init__(
        self, policy: Policy | Sweep, env: Environment | Sweep | None, reserved: Collection[str]
    ) -> None:
        self.policy, self.env = policy, env
        paths: dict[Sweep, tuple[str, ...]] = {}
        for path, sweep in find_sweeps({"policy": policy, "env": env}):
            paths.setdefault(sweep, path)
        shared = {sweep.axis for sweep in paths if sweep.axis}
        if clashes := shared & set(reserved):
            raise RefusalError(
                f"Sweep(axis={clashes.pop()!r}): results use that name; choose another."
            )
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
            self.coordinates[name] = (axis, _coordinate(name, sweep))
        self.shape = tuple(len(members[0]) for members in self.axes.values())
        self.size = math.prod(self.shape)
        self.env_axes = list({s.axis or self.names[s]: None for _, s in find_sweeps(env)})

    def cell(self, index: Sequence[SupportsIndex]) -> tuple[Policy, Environment]:
        """The policy and environment at one index, built and so checked like any other."""
        places = zip(self.axes.values(), index, strict=True)
        return self.at({sweep: sweep.values[i] for members, i in places for sweep in members})

    def at(self, chosen: Mapping[Sweep, Any]) -> tuple[Policy, Environment]:
        """The policy and environment with the chosen value in each sweep's place."""
        return _substitute(self.policy, chosen), _substitute(self.env, chosen)

    def cells(self) -> Iterator[tuple[Policy, Environment]]:
        return map(self.cell, itertools.product(*map(range, self.shape)))

    def locate(self, selection: Mapping[str, Any]) -> tuple[int, ...]:
        """The index of the cell with the given coordinate on each axis."""
        if set(selection) != set(self.axes):
            wanted = ", ".join(f"{name}=..." for name in self.axes) or "no cell: nothing is swept"
            raise RefusalError(f"Name {wanted}; got {sorted(selection)}.")
        index = []
        for name in self.axes:
            value, known = selection[name], self.coordinates[name][1].tolist()
            label = value if np.ndim(value) == 0 and value in known else _label(value)
            if label not in known:
                raise RefusalError(f"{name}={value!r} is not in the sweep: choose from {known}.")
            index.append(known.index(label))
        return tuple(index)


def _substitute(value: Any, chosen: Mapping[Sweep, Any]) -> Any:
    if isinstance(value, Sweep):
        return chosen.get(value, value)
    if isinstance(value, Component):
        given = value.parameters()
        parts = _substitute(given, chosen)
        return value if parts is given else type(value)(**parts)
    if not any(find_sweeps(value)):
        return value  # the same object, so that cells share a large array
    if isinstance(value, dict):
        return {name: _substitute(part, chosen) for name, part in value.items()}
    return type(value)(_substitute(part, chosen) for part in value)


def _names(paths: Mapping[Sweep, tuple[str, ...]], reserved: Collection[str]) -> list[str]:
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


def _spellings(path: tuple[str, ...]) -> list[str]:
    """From plain to fully qualified: a, policy_a, policy_prior_a."""
    last_field = max(i for i, part in enumerate(path) if not part.isdigit())
    plain = "_".join(path[last_field:])
    return [plain, f"{path[0]}_{plain}", "_".join(path)]


def _coordinate(name: str, sweep: Sweep) -> np.ndarray:
    if any(find_sweeps(sweep.values)):
        raise RefusalError(f"The sweep of {name} has sweeps inside its values: use jb.compare.")
    values = sweep.labels or sweep.values
    numeric = all(isinstance(value, int | float) for value in values)
    labels = np.array(values if numeric else [_label(value) for value in values])
    if sweep.axis or len(set(labels.tolist())) == len(labels):
        return labels
    if numeric:
        raise RefusalError(f"The sweep of {name} repeats a value: {sweep}. Give each once.")
    return np.array([f"{position}: {label}" for position, label in enumerate(labels)])


def _label(value: Any) -> str:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if type(value) is tuple:  # a saved file gives it back as a list
        value = list(value)
    return str(value) if isinstance(value, str | list) else brief(value)
