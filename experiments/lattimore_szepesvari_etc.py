"""Lattimore and Szepesvari, chapter 6: explore-then-commit against the gap, for several m."""

import numpy as np
from scipy import stats

import jaxbandits as jb
from _common import arguments, panels, save
from jaxbandits import envs, policies

args = arguments(__doc__)
HORIZON = 1000
points, trials = (5, 256) if args.quick else (50, 10_000)
gap = jb.Sweep(np.arange(1, points + 1) / points, name="gap")
m = jb.Sweep([25, 50, 75, 100], name="m")
# The m that minimises the bound, for one who knows the gap.
known = np.maximum(1, np.ceil(4 / gap**2 * np.log(HORIZON * gap**2 / 4)))


def bound(gap: np.ndarray) -> np.ndarray:
    explored = gap + 4 / gap * (1 + np.maximum(0, np.log(HORIZON * gap**2 / 4)))
    return np.minimum(HORIZON * gap, explored)


rivals = {
    "fixed": policies.ExploreThenCommit(m),
    "m from the gap": policies.ExploreThenCommit(known),
}
env = envs.Gaussian([0, -gap])
results = jb.compare(rivals, env, horizon=HORIZON, trials=trials, record=[HORIZON])

figure, (ax,) = panels()
figure.set_size_inches(7, 4.4)
results.plot(ax=ax, x="gap", bounds={"its upper bound": bound}, colors={"m from the gap": "black"})
ax.set(xlim=(0, 1), ylim=(0, None), xlabel="Gap between the two arms")
save(figure, args.out / "lattimore_szepesvari_etc.png")

# After m pulls of each, the worse arm leads with probability Phi(-gap sqrt(m / 2)).
regret = results["fixed"].final_regret
rounds, gaps = regret["m"], regret["gap"]
wrong = (gaps * np.sqrt(rounds / 2)).pipe(lambda z: z.copy(data=stats.norm.sf(z)))
exact = gaps * (rounds + (HORIZON - 2 * rounds) * wrong)
error = gaps * (HORIZON - 2 * rounds) * np.sqrt(wrong * (1 - wrong) / trials)
table = regret.mean("trial").to_dataset(name="simulated").assign(exact=exact, error=error)
print(table.sel(gap=[0.2, 0.4, 1.0]).to_dataframe(["gap", "m"]).round(2).to_string())
