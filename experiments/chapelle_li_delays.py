"""Chapelle and Li (2011), table 1: Thompson sampling with batched feedback on items that retire.

Ten items have Beta(4, 4) rates, and at each step, with probability 1e-3, a new item replaces one.
This runs Thompson sampling and the paper's optimistic variant of it. The paper does not say whether
a new item can appear between two updates, so plain Thompson sampling runs both ways.
"""

import jax
import jax.numpy as jnp
import pandas as pd

import jaxbandits as jb
from _common import arguments, panels, save
from jaxbandits import envs, policies, priors

PUBLISHED = {1: 9105, 3: 9199, 10: 9049, 32: 9451, 100: 11_550, 316: 21_594, 1000: 59_256}
STEPS = 10**6


class ChangesEvery(envs.Wrapper):
    """Holds `env` still, and makes its changes together once every `size` steps."""

    size: int

    def begin(self, inner):
        return jnp.int32(0), inner

    def step(self, state, action, rng):
        done, ahead = state.own
        _, reward = self.env.step(state.inner, action, rng)
        ahead, _ = self.env.step(ahead, action, rng)
        due = (done + 1) % self.size == 0
        inner = jax.tree.map(lambda new, old: jnp.where(due, new, old), ahead, state.inner)
        return state._replace(inner=inner, own=(done + 1, ahead)), reward


class OptimisticThompson(policies.Thompson):
    """A draw below the posterior mean counts as that mean."""

    def select(self, state, context, rng):
        a, b = self.model.posterior(state)
        return jb.argmax(jnp.maximum(self.model.sample(state, rng), a / (a + b)), rng)


args = arguments(__doc__)
horizon, trials = (STEPS // 100, 64) if args.quick else (STEPS, 128)
items = envs.Replaced(envs.Bernoulli(priors.Beta(4, 4), arms=10), 1e-3, announced=True)
size = jb.Sweep([100, 1000] if args.quick else list(PUBLISHED))
readings = {
    "Optimistic, new items at updates": (size, OptimisticThompson()),
    "Plain, new items at updates": (size, policies.Thompson()),
    "Plain, new items at any step": (1, policies.Thompson()),
}

table = pd.DataFrame({"published": PUBLISHED}).rename_axis("size")
figure, (ax,) = panels()
ax.plot(table["published"], "kx", label="Chapelle and Li, table 1", zorder=3)
for (reading, (every, rule)), line in zip(readings.items(), (".-", ".--", ".:"), strict=True):
    policy = policies.ForgetReplaced(rule)
    env = envs.Batched(ChangesEvery(items, every), size)
    summary = jb.simulate(policy, env, horizon=horizon, trials=trials).summary() * STEPS / horizon
    table[reading], table[f"{reading} (se)"] = summary["regret"], summary["regret_se"]
    ax.plot(table[reading], line, label=reading)
print(f"Regret for each million steps, from {trials} trials of {horizon:,} steps")
print(table.dropna().T.round().astype(int).to_string())

ax.set(xscale="log", ylim=0, xlabel="Steps between updates", ylabel="Regret in a million steps")
ax.set_title("Thompson sampling on ten items that retire")
ax.spines[["top", "right"]].set_visible(False)
ax.legend(fontsize="small", edgecolor="none")
save(figure, args.out / "chapelle_li_delays.png")
