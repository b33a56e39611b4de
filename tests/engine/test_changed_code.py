"""Code that has changed between two calls is never taken for the old code."""

import copy
import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs, policies
from jaxbandits.engine import patches, placement
from jaxbandits.system.digest import object_digest
from support import ROOT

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
    for gap in (0.1, 0.4):
        table = np.tile([0.5, 0.5 + gap], (4, 1))
        env = envs.TimeVarying(jax.jit(lambda t, table=table: jnp.asarray(table)[t % 4]))
        result = jb.simulate(policies.Fixed(0), env, **SIZE, checkpoint=tmp_path)
        np.testing.assert_allclose(result.final_regret, 100 * gap, rtol=1e-6)


class Loaded(policies.Uniform):
    """Plays the last entry of a table that `prepare` loads, plus an option."""

    options: dict = dataclasses.field(default_factory=lambda: {"shift": 0})
    table: object = None

    def prepare(self):
        return self.evolve(table=SETTINGS["table"])

    def select(self, state, context, rng):
        return ((self.table[-1] + self.options["shift"]) % 2).astype(jnp.int32)


@pytest.mark.parametrize("size", [3, 5000])
def test_what_prepare_loads_is_part_of_the_study(size, tmp_path):
    SETTINGS["table"] = np.full(size, 2**24)  # a float32 could not tell it from the next number
    first = jb.simulate(Loaded(), TWO, **SIZE, checkpoint=tmp_path)
    assert (jb.extend(first, trials=1).final_regret == [50] * 3).all()
    SETTINGS["table"][-1] += 1
    assert (jb.simulate(Loaded(), TWO, **SIZE, checkpoint=tmp_path).final_regret == 0).all()
    with pytest.raises(jb.RefusalError, match="has changed"):
        jb.extend(first, trials=1)


def test_a_dict_that_is_changed_afterwards_is_never_pooled():
    SETTINGS["table"], options = np.zeros(3, int), {"shift": 0}
    first = jb.simulate(Loaded(options), TWO, **SIZE)
    first.setup.policy.options["shift"] = 1
    with pytest.raises(jb.RefusalError, match="has changed"):
        jb.extend(first, trials=1)


def test_trials_of_another_version_are_not_added(monkeypatch):
    with pytest.raises(jb.RefusalError, match=r"ran with jaxbandits 0\.1\.0"):
        jb.extend(jb.load(ROOT / "tests" / "saved" / "result-1.nc"), trials=1)
    result = jb.simulate(policies.Fixed(0), TWO, **SIZE)
    monkeypatch.setattr(jax, "__version__", "9.9")
    with pytest.raises(jb.RefusalError, match=r"ran with jax .* this is 9\.9"):
        jb.extend(result, trials=1)


def test_added_trials_say_where_they_ran(monkeypatch):
    result = jb.simulate(policies.Fixed(0), TWO, **SIZE)
    monkeypatch.setattr(placement, "describe", lambda device: "cpu (another)")
    longer = jb.extend(result, trials=3)
    assert json.loads(longer.data.attrs["ran_on"]) == [
        {"device": result.data.attrs["device"], "cells": [0, 1], "trials": [0, 2]},
        {"device": "cpu (another)", "cells": [0, 1], "trials": [2, 5]},
    ]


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
    first = jb.simulate(policies.Fixed(0), TWO, **SIZE)
    with monkeypatch.context() as patch:
        patch.setattr(policies.Fixed, "select", Favourite.select)
        for SETTINGS["arm"], expected in ((1, 0), (0, 50)):
            assert regret() == expected
        with pytest.raises(jb.RefusalError, match="has changed"):
            jb.extend(first, trials=1)
    assert not patches.library_is_patched()


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (policies.UCB1, "note", Favourite.select),  # inherited, so the class gains a name
        (policies.Fixed.select, "__code__", Favourite.select.__code__),
        (jb.numerics.arms, "argmax", jnp.argmax),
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


def test_a_redefined_callback_runs(tmp_path):
    for SETTINGS["ask"], expected in ((lambda: np.int32(0), 50), (lambda: np.int32(1), 0)):
        assert jb.simulate(Asking(), TWO, **SIZE, checkpoint=tmp_path).final_regret[0] == expected


SCRIPT = """
import functools, threading, types
import numpy as np

TABLE, NAMES, LOCK = np.zeros(5000), {"a", "b"}, threading.Lock()
config = types.ModuleType("config")
config.rate, config.unread = 0.5, 1

class Model:
    def __init__(self):
        self.weight = 2
    def predict(self, x):
        return self.weight * x

@functools.cache
def helper(x, power=3):
    return x**power if x < 9 else helper(x - 1)

def make(offset):
    def callback(x):
        with LOCK:
            return np.sin(TABLE[x]) + config.rate + model.predict(helper(x)) + offset + len(NAMES)
    return callback

model, callback = Model(), functools.partial(make(10), x=4)
"""


def digest_of(script):
    scope = {"__name__": "__main__"}
    exec(script, scope)
    return object_digest(scope["callback"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("np.zeros(5000)", "np.eye(1, 5000, 2500)[0]"),
        ('"b"', '"b", "c"'),
        ("0.5, 1", "0.6, 1"),
        ("weight = 2", "weight = 3"),
        ("weight * x", "weight + x"),
        ("power=3", "power=2"),
        ("x < 9", "x < 8"),
        ("np.sin", "np.cos"),
        ("make(10)", "make(11)"),
        ("x=4", "x=5"),
    ],
)
def test_a_callbacks_hash_follows_all_that_it_reads(old, new):
    assert digest_of(SCRIPT.replace(old, new)) != digest_of(SCRIPT)
    assert digest_of("\n" + SCRIPT.replace("0.5, 1", "0.5, 2")) == digest_of(SCRIPT)
