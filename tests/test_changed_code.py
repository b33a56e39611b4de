"""Code that has changed between two calls is never taken for the old code."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs, policies
from jaxbandits.engine import patches

SIZE = {"horizon": 100, "trials": 2}
SETTINGS = {}
TWO = envs.Bernoulli([0.25, 0.75])


class Favourite(policies.Uniform):
    def select(self, state, context, rng):
        return jnp.int32(SETTINGS["arm"])


def test_a_function_is_traced_with_its_present_globals():
    def means(t):
        return jnp.array([0.5, 0.5 + SETTINGS["gap"]])

    for gap in (0.1, 0.4):
        SETTINGS["gap"] = gap
        regret = jb.simulate(policies.Fixed(0), envs.TimeVarying(means), **SIZE).final_regret
        np.testing.assert_allclose(regret, 100 * gap, rtol=1e-6)


def test_a_class_is_too_and_unchanged_code_is_not_compiled_again(compilations):
    def regret(arm):
        SETTINGS["arm"] = arm
        return jb.simulate(Favourite(), envs.Bernoulli([0.25, 0.75]), **SIZE).final_regret[0]

    assert (regret(0), regret(1)) == (50, 0)
    compilations()
    assert (regret(0), compilations()) == (50, 0)


def test_a_checkpoint_sees_a_constant_inside_jit(tmp_path):
    def run(gap):
        table = np.tile([0.5, 0.5 + gap], (4, 1))
        means = jax.jit(lambda t: jnp.asarray(table)[t % 4])
        jb.simulate(policies.Fixed(0), envs.TimeVarying(means), **SIZE, checkpoint=tmp_path)

    run(0.1)
    with pytest.raises(ValueError, match="hash of code"):
        run(0.4)


def test_trials_of_other_code_are_not_added(tmp_path):
    SETTINGS["arm"] = 0
    jb.simulate(Favourite(), envs.Bernoulli([0.25, 0.75]), **SIZE).save(tmp_path / "run.nc")
    assert (jb.extend(jb.load(tmp_path / "run.nc"), trials=3).final_regret == [50] * 5).all()
    SETTINGS["arm"] = 1
    with pytest.raises(ValueError, match="has changed"):
        jb.extend(jb.load(tmp_path / "run.nc"), trials=3)


class Labelled(Favourite):
    label: int = jb.static(0)


def test_a_static_value_that_the_code_never_reads_compiles_nothing(compilations):
    SETTINGS["arm"] = 0
    jb.simulate(Labelled(1), TWO, **SIZE)
    compilations()
    assert jb.simulate(Labelled(2), TWO, horizon=8, trials=2).final_regret[0] == 4
    assert compilations() == 0


def test_a_report_under_a_new_name_gets_that_name():
    class Reporting(Favourite):
        def report(self, state):
            return {SETTINGS["name"]: jnp.ones(())}

    for name in ("first", "second"):
        SETTINGS.update(arm=0, name=name)
        assert name in jb.simulate(Reporting(), TWO, **SIZE).data


def test_a_patched_built_in_method_runs(monkeypatch):
    def regret():
        return jb.simulate(policies.Fixed(0), TWO, **SIZE).final_regret[0]

    assert regret() == 50
    with monkeypatch.context() as patch:
        patch.setattr(policies.Fixed, "select", Favourite.select)
        for SETTINGS["arm"], expected in ((1, 0), (0, 50)):
            assert regret() == expected
    assert not patches.library_is_patched()


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (policies.UCB1, "note", Favourite.select),  # inherited, so the class gains a name
        (policies.Fixed.select, "__code__", Favourite.select.__code__),
        (jb.core.arms, "argmax", jnp.argmax),
    ],
)
def test_any_patch_is_noticed(owner, name, value, monkeypatch):
    copy.copy(policies.UCB1())  # Python then leaves a note on the class
    assert not patches.library_is_patched()
    monkeypatch.setattr(owner, name, value)
    assert patches.library_is_patched()


class Asking(policies.Uniform):
    def select(self, state, context, rng):
        arm = jax.ShapeDtypeStruct((), jnp.int32)
        return jax.pure_callback(SETTINGS["ask"], arm, vmap_method="sequential")


def test_a_redefined_callback_runs():
    for SETTINGS["ask"], expected in ((lambda: np.int32(0), 50), (lambda: np.int32(1), 0)):
        assert jb.simulate(Asking(), TWO, **SIZE).final_regret[0] == expected
