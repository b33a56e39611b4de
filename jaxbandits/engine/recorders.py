"""What is kept from each recorded step."""

import dataclasses
from collections.abc import Hashable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.core.fields import PyTree
from jaxbandits.engine.lanes import Lanes
from jaxbandits.engine.lanes.reductions import fold
from jaxbandits.engine.ledger import Cell, Ledger, regret_and_gap


class Recorder(Hashable, Protocol):
    def view(self, cell: Cell, ledger: Ledger) -> PyTree:
        """One trial's values at a recorded step."""

    def digest(self, lanes: Lanes, views: Any, real: Array) -> dict[str, Any]:
        """What leaves the device, from views `[stops, ..., width]` and a mask of the real lanes."""


@dataclasses.dataclass(frozen=True)
class Statistics:
    """Sums over each tile's trials; with `curves`, each trial's regret too."""

    curves: bool = False

    def view(self, cell: Cell, ledger: Ledger) -> dict[str, Array]:
        regret, gap = regret_and_gap(cell, ledger)
        view = {"regret": regret, "reward": ledger.last.reward, "gap": gap}
        if episodes := ledger.episodes:  # one step says more about its place in the episode
            view["gap"], view["return"] = episodes["gap"].finished, episodes["reward"].finished
        if cell[1].censored:  # one row's reward says nothing about the policy
            rate = cell[1].report(ledger.states.env)["reward_rate"]
            view |= {"reward": jnp.nan_to_num(rate), "unrated": jnp.isnan(rate).astype(jnp.int32)}
        return view

    def digest(self, lanes: Lanes, views: dict[str, Array], real: Array) -> dict[str, Any]:
        def total(values: Array) -> Array:
            return fold(lanes, lax.add, jnp.where(real[None], values, 0), axis=1)

        record = {"optimal": total((views["gap"] == 0).astype(jnp.int32))}
        if "unrated" in views:
            record["unrated"] = total(views["unrated"])
        for name in filter(views.__contains__, ("regret", "reward", "return")):
            # Squares are taken about one trial's value, which keeps them from cancelling.
            values = views[name]
            centre = lax.dynamic_index_in_dim(values, jnp.argmax(real), 1)
            record[name], record[f"{name}_centre"] = total(values), centre[:, 0]
            record[f"{name}_squares"] = total((values - centre) ** 2)
        return record | ({"curves": views["regret"]} if self.curves else {})


@dataclasses.dataclass(frozen=True)
class OneTrial:
    """Everything about a tile's only real trial. The problem is the one for the next step."""

    def view(self, cell: Cell, ledger: Ledger) -> dict[str, Any]:
        env, state = cell[1], ledger.states.env
        return {
            "action": ledger.last.action,
            "reward": ledger.last.reward,
            "regret": regret_and_gap(cell, ledger)[0],
            "means": jnp.asarray(env.expected_rewards(state), float),
            "context": env.context(state),
        }

    def digest(self, lanes: Lanes, views: dict[str, Any], real: Array) -> dict[str, Any]:
        return jax.tree.map(lambda values: values[..., jnp.argmax(real)], views)
