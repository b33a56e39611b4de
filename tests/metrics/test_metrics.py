"""Users' metrics, from the step to each place where results go."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxbandits as jb
from jaxbandits import envs, policies
from jaxbandits.core import trial
from jaxbandits.engine.schedule import Schedule
from jaxbandits.metrics.selection import Statistics
from jaxbandits.study import cli
from own_code import Boltzmann, Swap
from support import accelerator_settings

SWAP = Swap(7)
SIZE = {"horizon": 20, "trials": 70}
KEYS = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(0), jnp.arange(70))


def errors(step):
    state = step.policy_state
    return state["total"] / jnp.maximum(state["pulls"], 1) - step.means


def chance(step):
    return step.propensity


class Switches(jb.Metric):
    cost: float = 1.0

    def init(self):
        return {"last": -1, "count": 0}

    def update(self, state, step):
        switched = (step.t > 1) & (step.action != state["last"])
        return {"last": step.action, "count": state["count"] + self.cost * switched}

    def read(self, state):
        return state["count"]


METRICS = {"error": errors, "chance": chance, "switches": Switches(2)}


def run(**options):
    return jb.simulate(Boltzmann(0.3), SWAP, **SIZE | {"metrics": METRICS} | options)


@pytest.fixture(scope="module")
def result():
    return run()


@pytest.fixture(scope="module")
def by_hand():
    """Each metric, `[trial, step, ...]`, from the actions and rewards of the same trials."""
    runs = jax.vmap(lambda key: jb.rollout(Boltzmann(0.3), SWAP, key, horizon=20))(KEYS)
    actions = np.asarray(runs.actions)
    chosen = actions[..., None] == np.arange(2)
    estimates = (chosen * np.asarray(runs.rewards)[..., None]).cumsum(1)
    estimates = estimates / np.maximum(chosen.cumsum(1), 1)
    weights = np.exp(np.pad(estimates, ((0, 0), (1, 0), (0, 0)))[:, :-1] / 0.3)
    means = np.where(np.arange(20)[:, None] < 7, [0.9, 0.1], [0.1, 0.9])
    return {
        "error": estimates - means,
        "chance": (weights * chosen).sum(2) / weights.sum(2),
        "switches": 2 * (np.diff(actions, prepend=actions[:, :1]) != 0).cumsum(1),
    }


def assert_agrees(result, by_hand):
    steps = result.data["step"].values - 1
    for name, values in by_hand.items():
        close = {"rtol": 1e-5, "atol": 1e-5}
        np.testing.assert_allclose(result.data[f"final_{name}"], values[:, -1], **close)
        np.testing.assert_allclose(result.data[f"mean_{name}"], values.mean(0)[steps], **close)
        np.testing.assert_allclose(
            result.data[f"{name}_std"], values.std(0, ddof=1)[steps], **close
        )


def test_a_function_and_an_accumulator_give_curves_and_final_values(result, by_hand):
    assert_agrees(result, by_hand)
    assert_agrees(run(record=[7, 8, 13]), by_hand)
    assert result.mean_error.dims == ("step", "arm")
    assert result.final_regret.equals(run(metrics=None).final_regret)


@pytest.mark.engine
def test_every_back_end_agrees(by_hand):
    for settings in (jb.plain_backend(False), jb.plain_backend(), accelerator_settings()):
        with settings:
            assert_agrees(run(record=[1, 7, 8]), by_hand)


def test_a_function_adds_nothing_to_a_step():
    def step(metrics):
        cell = trial.prepare(Boltzmann(), SWAP, 20, metrics)
        return str(Schedule([cell], range(1), Statistics()).groups[0].tile.traced.advance.jaxpr)

    assert step({"error": errors, "chance": chance}) == step(None) != step({"s": Switches()})


def test_counts_that_the_policy_and_the_recorders_share_are_held_once():
    def held(policy, env):
        cell = trial.prepare(policy, env, 20)
        state = Schedule([cell], range(1), Statistics()).groups[0].tile.state
        return sum(leaf.shape == (5,) and leaf.dtype == np.int32 for leaf in state)

    env = envs.Bernoulli([0.5] * 5)
    assert held(policies.UCB1(), env) == held(policies.Uniform(), env) == 2
    assert held(policies.UCB1(), envs.Delayed(env, 2)) == 4  # the policy's then lag behind


def test_tables_and_figures(result, by_hand):
    assert result.summary()["switches"].item() == by_hand["switches"][:, -1].mean()
    np.testing.assert_array_equal(result.plot("chance").lines[0].get_ydata(), result.mean_chance)
    both = jb.compare({"a": Boltzmann(0.3), "b": Boltzmann(9)}, SWAP, **SIZE, metrics=METRICS)
    expected = (both["a"].final_switches - both["b"].final_switches).mean().item()
    assert both.differences(measure="switches")["difference"].item() == pytest.approx(expected)


def test_extending_saving_and_resuming(result, tmp_path):
    run(trials=30, checkpoint=tmp_path / "progress").save(tmp_path / "short.nc")
    xr.testing.assert_allclose(run(checkpoint=tmp_path / "progress").data, result.data, atol=1e-5)
    loaded = jb.load(tmp_path / "short.nc")
    assert loaded.trajectory(3)["action"].size == 20
    with pytest.raises(jb.RefusalError, match=r"Give the metric '\w+' again"):
        jb.extend(loaded, trials=40)
    with pytest.raises(jb.RefusalError, match="has changed"):
        jb.extend(loaded, trials=40, metrics=METRICS | {"switches": Switches(3)})
    longer = jb.extend(loaded, trials=40, metrics={"error": errors, "chance": chance})
    xr.testing.assert_allclose(longer.data, result.data, atol=1e-5)


def test_tune_minimises_a_metric():
    policy, size = Boltzmann(jb.Sweep([0.01, 9])), SIZE | {"metrics": METRICS}
    assert jb.tune(policy, SWAP, **size, minimize="switches").best.temperature == 0.01
    assert jb.tune(policy, SWAP, **size, minimize="chance").best.temperature == 9


def test_a_study_file_names_metrics(result, tmp_path):
    (tmp_path / "study.toml").write_text("""
        horizon = 20
        trials = 70
        environment = { type = "own_code:Swap", when = 7 }
        policies.own = { type = "own_code:Boltzmann", temperature = 0.3 }
        metrics.error = { function = "test_metrics:errors" }
        metrics.chance = { function = "test_metrics:chance" }
        metrics.switches = { type = "test_metrics:Switches", cost = 2 }
        figures.switches = { kind = "switches" }
    """)
    cli.run(tmp_path / "study.toml", tmp_path / "out")
    assert jb.load(tmp_path / "out" / "results.nc")["own"].data.equals(result.data)
    assert "switches_se" in (tmp_path / "out" / "summary.csv").read_text("utf-8-sig")


def test_a_mean_is_undefined_where_any_trial_is_and_cells_may_differ_in_size():
    def first(step):
        return jnp.where((step.t == 1) & (step.action == 0), jnp.nan, step.means)

    env = envs.Bernoulli(jb.Sweep([[0.25, 0.5], [0.25, 0.5, 1]]))
    result = jb.simulate(policies.Uniform(), env, horizon=2, trials=200, metrics={"m": first})
    assert result.mean_m.sel(step=1).isnull().all()
    np.testing.assert_array_equal(result.mean_m.sel(step=2), [[0.25, 0.5, np.nan], [0.25, 0.5, 1]])


class Reporting(Boltzmann):
    name: str = "log_error"

    def report(self, state):
        return {self.name: 100.0}


@pytest.mark.parametrize(
    ("policy", "env", "metrics", "cause"),
    [
        (Boltzmann(), SWAP, {"regret": chance}, "Two results would be named"),
        (Reporting(name="external_regret"), envs.RewardTable(np.eye(20)), None, "Two results"),
        (Boltzmann(), envs.Discounted(envs.Discounted(SWAP, 0.5), 0.9), None, "Two results"),
        (Boltzmann(), SWAP, {"optimal_rate": chance}, "Two results would be named"),
        (Boltzmann(), SWAP, {"s": Switches}, "must be a function of a step, or a jb.Metric object"),
        (Boltzmann(), SWAP, {"s": Switches(jb.Sweep([1, 2]))}, "holds a sweep"),
        (Boltzmann(), SWAP, [chance], "must name each one"),
        (Boltzmann(), SWAP, {"s": lambda step: step.policy_state}, "a number or a small array"),
        (Boltzmann(), SWAP, {"s": lambda step: jnp.zeros(10**6)}, "1,000,000 numbers"),
    ],
)
def test_refusals(policy, env, metrics, cause):
    with pytest.raises(jb.RefusalError, match=cause):
        jb.simulate(policy, env, **SIZE, metrics=metrics)


def test_a_reports_name_means_nothing_to_the_statistics(result):
    summary = jb.simulate(Reporting(0.3), SWAP, **SIZE).summary()
    assert summary["regret_se"].item() == result.summary()["regret_se"].item()
    assert summary["log_error"].item() == 100


class Counting(Swap):
    def report(self, state):
        return {"steps": state, "when": self.when}


def test_members_keep_their_reports():
    members = [Counting(3), envs.Bernoulli([0.5, 0.5]), Counting(4), Counting(5)]
    pieces = jb.simulate(policies.Uniform(), envs.Piecewise(members, [4, 9, 20]), **SIZE)
    assert pieces.steps.dims == ("trial", "piece")
    np.testing.assert_array_equal(pieces.steps[0], [4, np.nan, 11, np.nan])
    np.testing.assert_array_equal(pieces.when[0], [3, np.nan, 4, np.nan])
    visits = jb.simulate(policies.Uniform(), envs.Contexts(members, [0.5, 0, 0.5, 0]), **SIZE)
    np.testing.assert_array_equal(visits.when[0], [3, np.nan, 4, 5])
    assert (visits.steps.sum("context") == 20).all()


def test_each_contexts_copy_of_a_policy_reports():
    env = envs.Contexts([envs.Bernoulli([0.5, 0.5])] * 2)  # as many contexts as arms
    result = jb.simulate(policies.PerContext(Reporting()), env, **SIZE)
    assert result.log_error.dims == ("trial", "context")


def test_a_fixed_linear_bandit_does_not_count_as_changing():
    env = envs.Linear(features=[[1, 0], [0, 1], [1, 1]], weights=[0.5, 0.25], shared=True)
    result = jb.simulate(policies.Fixed(1), env, **SIZE)
    assert (result.simple_regret == 0.5).all()
    assert result.pulls_by_rank.values.tolist() == [0, 0, 20]
