import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import jaxbandits as jb
from jaxbandits import Sweep, envs, policies, priors
from jaxbandits.results.figures import style

pytestmark = pytest.mark.optimised

ENV = envs.Bernoulli([0.2, 0.7, 0.5], labels=["$5 or $6", "_b", "<c>"])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def both():
    named = {r"$\broken{$": policies.UCB1(Sweep([4, 0.1, 1])), "_hidden": policies.UCB1()}
    return jb.compare(named, ENV, horizon=30, trials=50, curves=True)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (None, lambda r: r.mean_regret),
        ("reward", lambda r: r.mean_reward),
        ("optimal_rate", lambda r: r.optimal_rate),
        ("quantiles", lambda r: r.regret.quantile(0.5, "trial", method="lower")),
    ],
)
def test_curves_show_the_data_with_a_band(both, kind, expected):
    ax = plt.subplots()[1]
    assert both.plot(kind, ax=ax, xscale="log") is ax
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), expected(both["_hidden"]), rtol=1e-6)
    assert (len(ax.lines), len(ax.collections), ax.get_xscale()) == (4, 4, "log")


@pytest.mark.parametrize("kind", ["regret", "distribution", "pulls", "ranks", "parameter"])
def test_users_text_stays_text(both, kind):
    ax = both.plot(kind)
    ax.figure.canvas.draw()  # mathtext would fail on the name
    assert " _hidden" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_cell_and_a_bound(both):
    ax = both.plot(c=1, bounds={"root": np.sqrt})
    assert len(ax.lines) == 3
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), np.sqrt(np.arange(1, 31)))


def test_a_parameter_study_is_in_order(both):
    result = next(iter(both.values()))
    x, y = result.plot("parameter", measure="reward").lines[0].get_data()
    np.testing.assert_array_equal(x, [0.1, 1, 4])
    np.testing.assert_allclose(
        y.astype(float), result.final_reward.mean("trial").sel(c=list(x)) / 30
    )


def test_a_heat_map_keeps_its_axes_apart():
    env = envs.Bernoulli([0.1, Sweep([0.2, 0.5, 0.9], "best"), 0.0])
    ax = jb.simulate(policies.Fixed(Sweep([0, 2], "k")), env, horizon=10, trials=2).plot("heatmap")
    np.testing.assert_allclose(ax.images[0].get_array(), [[1, 4, 8], [2, 5, 9]], rtol=1e-6)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("best", "k")


def test_one_trials_actions(both):
    optimal, other = both["_hidden"].plot_trial(3).lines
    assert set(optimal.get_ydata()) == {1}
    assert sorted([*optimal.get_xdata(), *other.get_xdata()]) == list(range(1, 31))


def test_mistakes_are_named(both):
    for options, message in [
        ({"kind": "regert"}, "Did you mean 'regret'"),
        ({"d": 1}, "no sweep named"),
    ]:
        with pytest.raises(ValueError, match=message):
            both.plot(**options)


def test_a_notebook_gets_an_escaped_table(both):
    page = both._repr_html_()
    assert "<table" in page
    assert "<c>" not in page


def test_cells_with_long_names_keep_their_own_places():
    beliefs = jb.Sweep([priors.Normal(0, std) for std in (0.1, 1, 9)])
    result = jb.simulate(policies.Thompson(beliefs), envs.Gaussian([0, 1]), horizon=9, trials=4)
    ax = result.plot("parameter")
    assert ax.lines[0].get_xdata().tolist() == [0, 1, 2]
    assert ax.get_xticklabels()[2].get_text() == "Normal(mean=0.0, std=9.0)"


def test_a_policys_parameter_and_the_environments_never_share_an_axis():
    rivals = {"flat": policies.Uniform(), "ucb": policies.UCB1(jb.Sweep([0.999, 0.9995]))}
    results = jb.compare(rivals, envs.Gaussian([0, 1], jb.Sweep([0.5, 2])), horizon=9, trials=4)
    ax = results.plot("parameter")
    assert (ax.get_xlabel(), len(ax.get_legend().texts)) == ("c", 4)
    ticks = results["ucb"].plot("heatmap").get_yticklabels()
    assert [tick.get_text() for tick in ticks] == ["0.999", "0.9995"]


GAPS, ROUNDS = np.arange(1, 26) / 25, [1, 2, 4]


def made_up(names=("m", "gap")):
    """Regret is m * gap a step, give or take 1. Nothing in the library knows of `error`."""
    m, gap = xr.DataArray(ROUNDS, dims=names[0]), xr.DataArray(GAPS, dims=names[1])
    step, noise = xr.DataArray([5, 10], dims="step"), xr.DataArray([-1, 1, -1, 1.0], dims="trial")
    variables = {
        "final_regret": m * gap * 10 + noise,
        "final_reward": m * gap + noise,
        "mean_regret": m * gap * step,
        "mean_error": m * gap / step,
        "error_std": 0 * m * gap * step + 2,
        "switches": m + gap + 3 * noise,
        "bias": m * gap + noise + xr.DataArray([0, 7], dims="arm"),
        "steps_per_episode": m + 0 * gap,
    }
    coordinates = {names[0]: ROUNDS, names[1]: GAPS, "step": [5, 10], "arm": [0, 1]}
    return jb.Result(
        xr.Dataset(variables, coordinates, {"horizon": 10, "environment_sweeps": names[1]})
    )


def legend(ax):
    return [text.get_text() for text in ax.get_legend().texts]


def test_the_user_chooses_the_x_axis_and_a_bound_along_it():
    ax = made_up().plot(x="gap", bounds={"square": np.square})
    assert legend(ax) == ["m=1", "m=2", "m=4", "square"]
    assert (ax.get_xlabel(), ax.get_xscale()) == ("gap", "linear")
    for line, expected in zip(ax.lines, [10 * GAPS, 20 * GAPS, 40 * GAPS, GAPS**2], strict=True):
        np.testing.assert_allclose(line.get_data(), [GAPS, expected])


def test_only_a_sweep_that_is_even_in_its_logs_gets_a_log_axis():
    uneven = [0.001, 0.01, 0.03, 1]
    for values, scale in [(np.arange(1, 101), "linear"), ([0, *uneven], "linear"), (uneven, "log")]:
        assert style.scale_for(np.array(values)) == scale


def test_any_curve_or_final_value_is_drawn_with_its_interval():
    result, t = made_up(), stats.t.ppf(0.975, 3)
    ax = result.plot("error", m=2, gap=0.1 * 6)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [0.24, 0.12])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose([band.min(), band.max()], [0.12 - t, 0.24 + t])
    assert ax.get_ylabel() == "Mean error"

    for options, means, half in [
        ({"kind": "error", "x": "m"}, [0.1, 0.2, 0.4], t),
        ({"kind": "switches"}, [2, 3, 5], t * 3**0.5),
        ({"measure": "bias", "x": "arm", "m": 4}, [4, 11], t / 3**0.5),
        ({"measure": "bias", "arm": 1}, [8, 9, 11], t / 3**0.5),
    ]:
        ax = result.plot(**options, gap=1)
        bars = np.array(ax.collections[0].get_segments())[..., 1]
        np.testing.assert_allclose(bars, np.add.outer(means, [-half, half]))
    image = result.plot("heatmap", measure="switches", x="m").images[0].get_array()
    np.testing.assert_allclose(image, np.add.outer(GAPS, ROUNDS))
    tail = result.plot("distribution", measure="switches", m=1, gap=1).lines[0]
    assert tail.get_xdata().tolist() == [5, 5, -1, -1]


def test_time_in_episodes_or_days():
    ax = made_up().plot(unit="episode", gap=1)
    assert [line.get_xdata().tolist() for line in ax.lines] == [[5, 10], [2.5, 5], [1.25, 2.5]]
    ax = made_up().plot(unit="day", unit_steps=5, bounds={"t": lambda t: t}, gap=1, m=1)
    assert (ax.get_xlabel(), ax.lines[1].get_xydata().tolist()) == ("Day", [[1, 5], [2, 10]])


def test_colours_and_styles_follow_what_the_user_names():
    def looks(ax):
        return [(line.get_color(), line.get_ls()) for line in ax.lines if len(line.get_xdata())]

    result = made_up()
    ax = result.plot(gap=[0.2, 1], color_by="gap", colors={0.2: "red", "gap=1": "blue"})
    assert looks(ax) == [(colour, dash) for dash in ("-", "--", "-.") for colour in ("red", "blue")]
    ax = result.plot(gap=GAPS[:5], style_by="m", styles=[":", "-"], colors="red")
    assert looks(ax) == [("red", dash) for dash in (":", "-", ":") for _ in range(5)]
    assert legend(ax)[4:] == ["gap=0.2", "m=1", "m=2", "m=4"]  # not all 15 lines


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "gaps"}, "Did you mean 'gap'"),
        ({"measure": "switch"}, "Did you mean 'switches'"),
        ({"kind": "switches", "x": "step"}, "has no curve"),
        ({"kind": "distribution", "measure": "error"}, "no value for each trial"),
        ({"kind": "pulls", "unit": "episode"}, "unit does not apply"),
        ({"unit": "day"}, "give unit_steps"),
        ({"unit": "episode", "x": "gap"}, "not gap"),
        ({"unit": "episode", "bounds": {"t": np.sqrt}, "gap": 1}, "one length"),
        ({"color_by": "mm"}, "Did you mean 'm'"),
        ({"colors": {"m=3": "red"}, "gap": 1}, "names none"),
        ({"styles": ["wavy"]}, "wavy"),
        ({"x": 0.5}, "cell="),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(jb.RefusalError, match=message):
        made_up().plot(**options)


@pytest.mark.parametrize(
    "names",
    [
        ("reward", "difference"),
        ("regret_se", "high"),
        ("tail_mean", "se"),
        ("kind", "x"),
        ("self", "group"),
    ],
)
def test_a_sweep_may_have_the_name_of_a_column_or_an_argument(names, tmp_path):
    def everything(names):
        jb.Comparison({"a": made_up(names)}).save(tmp_path / "run.nc")
        results = jb.load(tmp_path / "run.nc")
        tables = (results.summary(), results.risk(), results.differences())
        curve = results.plot(cell={names[0]: 2, names[1]: 1}).lines[0].get_ydata()
        return [table.reset_index().to_numpy().T[2:].tolist() for table in tables], curve.tolist()

    np.testing.assert_equal(everything(names), everything(("m", "gap")))
