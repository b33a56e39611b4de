"""Sutton and Barto (2018), exercise 2.5: sample averages fall behind when the arms drift.

Ten equal Gaussian arms take random walks with steps of standard deviation 0.01. UCB's sample
averages fall behind too, unless it forgets.
"""

import jaxbandits as jb
from _common import arguments, panels, save
from jaxbandits import envs, policies

POLICIES = {
    "ε = 0.1, sample average": policies.EpsilonGreedy(0.1, 0, initial_count=0),
    "ε = 0.1, step size 0.1": policies.EpsilonGreedy(0.1, 0, step_size=0.1),
    "UCB, c = 2": policies.UCB1(2),
    "Discounted UCB, 0.998, c = 1": policies.DiscountedUCB(0.998, c=1),
    "Sliding-window UCB, 1,000, c = 1": policies.SlidingWindowUCB(1000, c=1),
}

args = arguments(__doc__)
env = envs.RandomWalk(envs.Gaussian([0] * 10), step_std=0.01)
horizon, trials = (500, 64) if args.quick else (10_000, 10_000)
record = range(50, horizon + 1, 50)
results = jb.compare(POLICIES, env, horizon=horizon, trials=trials, record=record)
print(results)

figure, axes = panels(1, 3)
for ax, kind in zip(axes, ("reward", "optimal_rate", "regret"), strict=True):
    results.plot(kind, ax=ax).get_legend().remove()
figure.legend(
    *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
)
save(figure, args.out / "sutton_barto_nonstationary.png")
