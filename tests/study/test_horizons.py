"""A sweep of the horizon gives, in each cell, the run with that horizon alone."""

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import jaxbandits as jb
from jaxbandits import Sweep, envs, mdp, policies
from jaxbandits.study import cli
from jaxbandits.study.study_file import read_study

T, GAP = Sweep([400, 7, 30], "horizon"), Sweep([0.1, 0.3], "gap")


def run(horizon=T, gap=GAP, **options):
    policy, env = policies.UCB1(10 / horizon), envs.Bernoulli([0.5, 0.5 - gap, 0.2])
    return jb.simulate(policy, env, horizon=horizon, **{"trials": 9, "curves": True} | options)


@pytest.mark.parametrize("record", [None, [20, 25, 100]])
def test_each_cell_equals_its_own_run(record):
    result = run(record=record)
    assert result.final_regret.dims == ("horizon", "gap", "trial")
    assert "of 7 to 400 steps" in result.heading()
    steps = result.data["step"].values
    for horizon in T.values:
        cell, own = result.data.sel(horizon=horizon, gap=0.3, drop=True), steps[steps <= horizon]
        alone = run(horizon, 0.3, record=[*own, horizon])
        xr.testing.assert_equal(
            cell.drop_vars("final_step").sel(step=own), alone.data.sel(step=own)
        )
        for curve in (v for v in cell.data_vars.values() if "step" in v.dims):
            assert curve.sel(step=steps[steps > horizon]).isnull().all()
        row = result.summary().loc[horizon, 0.3]
        np.testing.assert_allclose(row, alone.summary()[row.index].iloc[0])
        assert ("optimal_rate" in row) == (record is None)


def test_a_saved_sweep_is_extended_and_replayed(tmp_path):
    run(trials=4).save(tmp_path / "run.nc")
    extended, whole = jb.extend(jb.load(tmp_path / "run.nc"), trials=5), run()
    xr.testing.assert_allclose(extended.data, whole.data, atol=1e-5)
    assert extended.trajectory(8, horizon=30, gap=0.1).equals(run(30, 0.1).trajectory(8))


def test_a_checkpoint_keeps_the_horizons_apart(tmp_path, monkeypatch):
    """These cells have the same code and parameters."""
    arguments = policies.Fixed(1), envs.Bernoulli([0.5, 0.4, 0.2])
    first = jb.simulate(*arguments, horizon=T, trials=3, checkpoint=tmp_path)
    np.testing.assert_allclose(first.final_regret[:, 0], [40, 0.7, 3], rtol=1e-6)
    monkeypatch.setattr("jaxbandits.engine.totals.Totals.add", None)  # so that nothing can run
    assert jb.simulate(*arguments, horizon=T, trials=3, checkpoint=tmp_path).data.equals(first.data)
    with pytest.raises(jb.RefusalError, match="different study"):
        jb.simulate(*arguments, horizon=Sweep([400, 8]), trials=3, checkpoint=tmp_path)


def test_tables_and_figures_take_each_cells_own_horizon():
    days = Sweep([3, 1], "days")
    rivals = {"swept": policies.Fixed(Sweep([1, 2], "k")), "best": policies.Fixed(0)}
    env = envs.Bernoulli([1, 0, 0])
    results = jb.compare(rivals, env, horizon=10 * days, trials=2)
    assert results.differences("best")["difference"].tolist() == [30, 10, 30, 10]
    best, ax = results["best"], Figure().subplots
    assert best.plot("reward", x="days", ax=ax()).lines[0].get_ydata().tolist() == [1, 1]
    assert [bar.get_height() for bar in best.plot("pulls", ax=ax()).patches] == [1, 0, 0] * 2
    assert best.average("days").mean_reward.dropna("step")["step"].max() == 10

    other = jb.simulate(policies.Fixed(0), env, horizon=Sweep([30, 20], "days"), trials=2)
    with pytest.raises(jb.RefusalError, match="not paired"):
        jb.Comparison({"a": best, "b": other}).differences()
    weeks = other.plot(x="days", unit="week", unit_steps=10, ax=ax())
    assert weeks.lines[0].get_xdata().tolist() == [2, 3]


def test_only_a_short_horizon_may_have_episodes():
    env = Sweep([mdp.DeepSea(3), envs.Bernoulli([0.5, 0.4])], "problem", ["sea", "coins"])
    horizon = env.map(lambda env: 9 if env.is_bandit else 4)
    result = jb.simulate(policies.Uniform(), env, horizon=horizon, trials=5)
    known = result.mean_episode_return.to_series().dropna()
    assert known.index.tolist() == [("sea", 3), ("sea", 4)]


def test_tune_treats_the_horizon_as_part_of_the_problem():
    horizon, env = Sweep([10, 20]), envs.Bernoulli([0.5, 0.4, 0.2])
    policy = policies.Fixed(Sweep([0, 1], "k").map(lambda k, T: (k + T // 10) % 3, horizon))
    with pytest.raises(jb.RefusalError, match="a name"):
        jb.tune(policy, env, horizon=10, trials=2)
    mean, worst = (
        jb.tune(policy, env, horizon=horizon, trials=2, worst_case=flag) for flag in (False, True)
    )
    np.testing.assert_allclose(mean.search["regret"], [3.5, 1.5], rtol=1e-6)
    np.testing.assert_allclose(worst.search["regret"], [6, 3], rtol=1e-6)
    np.testing.assert_allclose(worst.result.summary()["regret"].loc[[10, 20]], [3, 0], rtol=1e-6)


def test_a_study_file_sweeps_the_horizon(tmp_path, capsys):
    (tmp_path / "s.toml").write_text(
        """horizon = { sweep = [400, 7, 30] }
        trials = 9
        quick.horizon.sweep = [5, 20]
        environment = { type = "Bernoulli", means = [0.5, 0.4, 0.2] }
        policies.ucb = { type = "UCB1", c.formula = "10 / horizon" }
        figures.growth = { x = "horizon" }
        """
    )
    cli.run(tmp_path / "s.toml", dry_run=True)
    assert "3,933 steps" in capsys.readouterr().out
    cli.run(tmp_path / "s.toml", tmp_path / "out")
    assert jb.load(tmp_path / "out/results.nc")["ucb"].data.equals(run(gap=0.1, curves=False).data)
    assert read_study(tmp_path / "s.toml", quick=True).jobs["ucb"].setup.policy.c.values == (2, 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": Sweep([10, 2.5])}, "whole number"),
        ({"horizon": Sweep([10, -1])}, "at least 1"),
        ({"record": [401]}, "from 1 to 400"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(jb.RefusalError, match=message):
        run(**options)
