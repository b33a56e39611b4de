"""The result object: its variables, trajectories, files, and adding trials."""

import json

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import jaxbandits as jb
from jaxbandits import Sweep, envs, mdp, policies, priors
from own_code import RootBonus, Swap
from support import ROOT, assert_rate

pytestmark = pytest.mark.optimised

ENV = envs.Gaussian(priors.Normal(3, 1), arms=3, labels=["a", "b/c", "=é"])
SIZE = {"horizon": 40, "trials": 7, "seed": 2**40}


@pytest.fixture(scope="module")
def result():
    return jb.simulate(policies.UCB1(Sweep([2, 0.5])), ENV, **SIZE, curves=True)


def test_every_variable_agrees_with_the_trajectories(result):
    runs = xr.concat([result.trajectory(n, c=0.5) for n in range(7)], "trial")
    means, actions, rewards = (runs[name].values for name in ("means", "action", "reward"))
    gaps = means.max(1, keepdims=True) - means
    taken = np.take_along_axis(gaps, actions, 1).astype(float)
    pulls = (actions[..., None] == np.arange(3)).sum(1)
    totals = ((actions[..., None] == np.arange(3)) * rewards[..., None]).sum(1)
    answer = result.recommended.sel(c=0.5).values[:, None]
    highest = np.take_along_axis(totals / pulls, answer, 1)[:, 0]
    np.testing.assert_array_equal(highest, (totals / pulls).max(1))
    cost = np.take_along_axis(gaps, answer, 1)[:, 0]
    expected = {
        "final_regret": taken.sum(1),
        "final_reward": rewards.sum(1, float),
        "regret": taken.cumsum(1),
        "mean_regret": taken.cumsum(1).mean(0),
        "regret_std": taken.cumsum(1).std(0, ddof=1),
        "mean_reward": rewards.mean(0),
        "reward_std": rewards.std(0, ddof=1),
        "optimal_rate": (taken == 0).mean(0),
        "pulls": pulls.mean(0),
        "pulls_by_rank": np.take_along_axis(pulls, gaps.argsort(1), 1).mean(0),
        "simple_regret": cost,
        "wrong_winner": cost > 0,
    }
    assert {*expected, "recommended"} == set(result.data.data_vars)
    for name, values in expected.items():
        np.testing.assert_allclose(result.data[name].sel(c=0.5), values, 2e-5, 1e-5, err_msg=name)
    assert result.final_regret.dtype == np.float64


def test_recorded_steps():
    def steps(horizon, **options):
        run = jb.simulate(policies.UCB1(), ENV, horizon=horizon, trials=2, **options)
        return run.data["step"].values.tolist(), run

    default = steps(100_000)[0]
    assert (default[:3], default[-1]) == ([1, 2, 3], 100_000)
    assert 200 < len(default) <= 300
    assert max(np.diff(default)) <= 500
    chosen, run = steps(1000, record=[100, 10, 10])
    assert chosen == [10, 100]
    np.testing.assert_array_equal(
        run.final_regret, steps(1000, record=range(1, 1001))[1].final_regret
    )


def test_a_changing_problem_is_given_step_by_step():
    run = jb.simulate(policies.Fixed(0), Swap(2), horizon=4, trials=1).trajectory(0)
    np.testing.assert_allclose(run["means"].sel(arm=0), [0.9, 0.9, 0.1, 0.1])


def test_trajectory_names_what_is_missing(result):
    with pytest.raises(ValueError, match=r"Name c=\.\.\."):
        result.trajectory(0)
    with pytest.raises(ValueError, match="0 to 6"):
        result.trajectory(7, c=2)
    altered = jb.Result(result.data.assign(final_reward=result.final_reward + 1))
    with pytest.raises(ValueError, match="does not come out as it did"):
        altered.trajectory(0, c=2)


def test_a_saved_result_comes_back_whole(result, tmp_path):
    result.save(tmp_path / "new folder" / "run.nc")
    loaded = jb.load(tmp_path / "new folder" / "run.nc")
    assert loaded.data.identical(result.data)
    assert loaded.trajectory(3, c=2).identical(result.trajectory(3, c=2))
    with xr.open_dataset(tmp_path / "new folder" / "run.nc") as plain:
        assert plain["final_regret"].equals(result.final_regret)
        assert json.loads(plain.attrs["setup"])["policy"]["c"]["sweep"] == [2, 0.5]
        assert {"format_version", "seed", "versions", "device"} <= set(plain.attrs)


def test_a_saved_comparison_keeps_any_name_and_each_ones_sweeps(tmp_path):
    named = {"a/b $x$": RootBonus(Sweep([1, 2, 3])), "": policies.UCB1(Sweep([0.5]))}
    both = jb.compare(named, ENV, **SIZE)
    both.save(tmp_path / "both.nc")
    loaded = jb.load(tmp_path / "both.nc")
    assert list(loaded) == list(named)
    assert all(loaded[name].data.identical(both[name].data) for name in named)
    assert isinstance(loaded["a/b $x$"].setup.policy, RootBonus)


def test_loading_imports_nothing(result):
    setup = result.data.attrs["setup"].replace("policies.UCB1", "antigravity:Policy")
    with pytest.raises(ValueError, match="antigravity:Policy is not defined"):
        jb.Result(result.data.assign_attrs(setup=setup)).trajectory(0, c=2)


def test_files_that_are_not_results_are_refused(result, tmp_path):
    path = tmp_path / "run.nc"
    result.save(path)
    content = path.read_bytes()
    place = content.index(result.final_regret.values.tobytes()[:16])
    for broken in (
        content[:2000],
        b"regret\n1\n",
        content[:place] + b"12345678" + content[place + 8 :],
    ):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="damaged"):
            jb.load(path)
    jb.Result(result.data.assign_attrs(format_version=99)).save(path)
    with pytest.raises(ValueError, match="upgrade"):
        jb.load(path)


def test_format_version_1_opens():
    both = jb.load(ROOT / "tests" / "saved" / "comparison-1.nc")
    assert list(both) == ["fixed", "ucb"]
    np.testing.assert_allclose(both.summary().loc["fixed", "regret"], 5, rtol=1e-6)
    single = jb.load(ROOT / "tests" / "saved" / "result-1.nc")
    np.testing.assert_allclose(
        single.final_regret.sel(policy_arm=[0, 1]), [[5] * 3, [0] * 3], rtol=1e-6
    )
    assert single.setup.env.means.tolist() == [0.2, 0.7]


@pytest.mark.parametrize("name", ["result-1", "log-1", "log-2"])
def test_every_variable_of_each_format_comes_back(name):
    path = ROOT / "tests" / "saved" / f"{name}.nc"
    with xr.open_dataset(path) as plain:
        assert jb.load(path).data.equals(plain)


def test_a_log_of_either_format_has_its_own_error():
    old, new = (jb.load(ROOT / "tests" / "saved" / f"log-{n}.nc").summary() for n in (1, 2))
    # Ten clicks in 20 rows, with one more reward at each end of the range.
    assert old["reward_rate_se"].item() == pytest.approx(0.5 / 20**0.5)
    assert old.equals(new[old.columns])


def test_added_trials_give_what_one_run_would(result):
    whole = jb.simulate(policies.UCB1(Sweep([2, 0.5])), ENV, **SIZE | {"trials": 600}, curves=True)
    extended = jb.extend(jb.extend(result, trials=300), trials=293)
    assert extended.final_regret.identical(whole.final_regret)
    assert extended.regret.identical(whole.regret)
    assert extended.data.attrs == whole.data.attrs
    xr.testing.assert_allclose(extended.data, whole.data, rtol=1e-5)


def test_refine_stops_once_every_interval_is_narrow_enough():
    both = jb.compare({"a": policies.UCB1(), "b": policies.UCB1(0.1)}, ENV, horizon=40, trials=200)
    table = jb.refine(both, half_width=0.2).summary()
    assert 0.1 < (table["regret_high"] - table["regret"]).max() <= 0.2
    with pytest.raises(ValueError, match="needs about"):
        jb.refine(both, half_width=1e-4)


def test_an_average_over_problems_keeps_the_trials():
    env = envs.Bernoulli(Sweep([[0.1, 0.3], [0.1, 0.7]], "problem"))
    mean = jb.simulate(policies.Fixed(0), env, horizon=10, trials=3).average("problem")
    np.testing.assert_allclose(mean.final_regret, [4, 4, 4], rtol=1e-6)


def test_with_episodes_the_optimal_rate_is_that_of_whole_episodes(tmp_path):
    """Random play finds the treasure in one episode of 8, and its last action is optimal in 4."""
    size = {"horizon": 14, "trials": 4000}
    result = jb.simulate(policies.Uniform(), mdp.DeepSea(3), **size, curves=True)
    lost = np.diff(result.regret.sel(step=[3, 6, 9, 12]), prepend=0) > 1e-5
    expected = [np.nan, np.nan, *np.repeat(1 - lost.mean(0), 3)]
    np.testing.assert_allclose(result.optimal_rate, expected)
    assert_rate(result.summary()["optimal_rate"].item(), 1 / 8, 4000)
    rewards = result.mean_reward.values[:12].reshape(4, 3).mean(1)
    curve = result.plot("reward", ax=Figure().subplots()).lines[0].get_ydata()
    np.testing.assert_allclose(curve, [np.nan, np.nan, *np.repeat(rewards, 3)], rtol=1e-5)
    np.testing.assert_allclose(
        result.episode_return_std[-1],
        result.regret.sel(step=[9, 12]).diff("step").std(ddof=1),
        rtol=1e-4,
    )
    assert result.plot("optimal_rate", ax=Figure().subplots()).get_ylabel().endswith("episodes")

    jb.simulate(policies.Uniform(), mdp.DeepSea(3), **size, record=[2, 7]).save(tmp_path / "a.nc")
    sparse = jb.load(tmp_path / "a.nc")
    np.testing.assert_allclose(sparse.optimal_rate, result.optimal_rate.sel(step=[2, 7]))
    assert jb.extend(sparse, trials=3).steps_per_episode == 3
