"""The memory guard refuses what cannot fit, and only that; and caches stay bounded."""

import gc
import tracemalloc
import types
import weakref

import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs, policies
from jaxbandits.engine import cache, program, tracing
from jaxbandits.results.setup import Setup
from jaxbandits.study.batch import memory_of
from jaxbandits.study.job import Job
from jaxbandits.system import cgroups, machine
from jaxbandits.system.memory import require_memory

TWO = envs.Bernoulli([0.25, 0.75])
GB = 10**9

# What the kernel shows a process, for a limit of 3 GB with 2 GB in use, half of it cached files.
SLURM_V2 = {
    "proc/cgroup": "0::/slurm/job_7/step_0",
    "proc/mountinfo": "35 24 0:30 / {root}/fs rw,nosuid shared:9 - cgroup2 cgroup2 rw",
    "fs/slurm/job_7/step_0/memory.max": "max",
    "fs/slurm/job_7/step_0/memory.current": GB,
    "fs/slurm/job_7/memory.max": 3 * GB,
    "fs/slurm/job_7/memory.current": 2 * GB,
    "fs/slurm/job_7/memory.stat": f"anon {GB}\nactive_file {GB // 2}\ninactive_file {GB // 2}",
}
DOCKER_V1 = {
    "proc/cgroup": "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/",
    "proc/mountinfo": (
        "39 36 0:35 /other {root}/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
        "40 36 0:36 /docker/abc {root}/fs ro master:15 - cgroup cgroup rw,memory"
    ),
    "fs/memory.limit_in_bytes": 3 * GB,
    "fs/memory.usage_in_bytes": 2 * GB,
    "fs/memory.stat": f"inactive_file 0\ntotal_inactive_file {GB}",
}


@pytest.fixture
def free(monkeypatch, tmp_path):
    """Sets the bytes that the machine has free."""
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path / "proc")
    return lambda size: monkeypatch.setattr(
        "psutil.virtual_memory", lambda: types.SimpleNamespace(available=size)
    )


@pytest.mark.parametrize("files", [SLURM_V2, DOCKER_V1])
def test_a_control_groups_limit_counts(files, tmp_path, free):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n".format(root=tmp_path))
    free(500 * GB)
    require_memory({"this": 1.9 * GB})
    with pytest.raises(jb.RefusalError, match=r"2\.0 GB is free"):
        require_memory({"this": 2.1 * GB})


@pytest.mark.parametrize(("quota", "cores"), [("50000 100000", 1), ("max 100000", 64)])
def test_a_control_groups_quota_limits_the_cores(quota, cores, tmp_path, free, monkeypatch):
    for name, content in SLURM_V2.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n".format(root=tmp_path))
    next(tmp_path.rglob("memory.max")).with_name("cpu.max").write_text(quota)
    monkeypatch.setattr("psutil.Process.cpu_affinity", lambda self: range(64), raising=False)
    assert machine.cores() == cores


@pytest.mark.parametrize("trials", [64, 100_000])
def test_a_million_recorded_steps_fit_in_a_small_machine(trials, free, monkeypatch):
    free(GB)
    monkeypatch.setattr("jaxbandits.system.machine.cores", lambda: 2)
    Job(Setup(policies.Fixed(0), TWO, 10**6, trials, 0), range(1, 10**6 + 1))


@pytest.mark.parametrize(("steps", "trials", "curves"), [(50_000, 1500, False), (1000, 2000, True)])
def test_the_estimate_is_near_what_a_run_takes(steps, trials, curves):
    record = range(1, steps + 1)
    jb.simulate(policies.Fixed(0), TWO, horizon=1, trials=1, curves=curves)
    job = Job(Setup(policies.Fixed(0), TWO, steps, trials, 0), record, curves)
    tracemalloc.start()
    jb.simulate(policies.Fixed(0), TWO, horizon=steps, trials=trials, record=record, curves=curves)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(memory_of({"": job}, False).values()) < 6 * peak


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (range(2 * 10**9), "record holds 0"),
        (range(1, 10**30), "steps are whole numbers"),
        (range(1, 2 * 10**9), "1,999,999,999 recorded steps: record fewer"),
    ],
)
def test_a_huge_record_is_refused_before_it_is_built(record, message, free, monkeypatch):
    free(8 * GB)
    monkeypatch.delattr(np, "arange")
    with pytest.raises(jb.RefusalError, match=message):
        jb.simulate(policies.Fixed(0), TWO, horizon=2 * 10**9, trials=1, record=record)


def test_a_step_that_would_never_end_is_refused():
    with pytest.raises(jb.RefusalError, match="samples=1000000000 must be at most"):
        policies.IDS(samples=10**9)


def test_a_sweep_over_shapes_holds_only_the_programs_in_use(monkeypatch):
    monkeypatch.setattr(program, "_PROGRAMS", cache.Cache(2, lambda _: 0))
    env = envs.Bernoulli(jb.Sweep([[0.5] * arms for arms in (2, 3, 4)]))
    schedule, alive = Job(Setup(policies.Fixed(0), env, 1, 1, 0), None).schedule, weakref.WeakSet()
    for block in schedule.blocks():
        alive.add(block.program)
        assert len(alive) == 1


def test_a_closures_table_is_let_go(monkeypatch):
    def run(gap):
        table = jnp.tile(jnp.array([0.0, gap]), (1000, 1))
        env = envs.TimeVarying(lambda t: table[t])
        assert jb.simulate(policies.Fixed(0), env, horizon=4, trials=1).final_regret == 4 * gap
        return weakref.ref(table)

    for module, name in ((program, "_PROGRAMS"), (tracing, "_BY_CODE")):
        monkeypatch.setattr(getattr(module, name), "_values", {})  # spare the other tests' entries
    monkeypatch.setattr(cache, "_CONSTANT_BYTES", 10_000)
    first, _ = run(0.5), run(0.25)
    gc.collect()
    assert first() is None
