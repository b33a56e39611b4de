"""Runs one study on several devices or processes: divided_study.py FOLDER [PORT PROCESS]"""

import sys
import time

import jax

import jaxbandits as jb
from jaxbandits import envs, policies, priors
from jaxbandits.study.job import Job

ENV = envs.Gaussian(priors.Normal(0, 1), arms=10)
POLICY = policies.UCB1(jb.Sweep([0.5, 1, 2]))
COLLECTIVE_SECONDS = 2  # XLA's limit on a wait, which the test lowers from half an hour


def run(trials=1111, **options):
    return jb.simulate(POLICY, ENV, horizon=400, trials=trials, curves=True, **options)


def late_and_failing(job, *arguments, run=Job.run):
    if job.setup.policy is POLICY:
        return run(job, *arguments)
    time.sleep(COLLECTIVE_SECONDS + 1.5)
    raise ValueError("Only here.")


if __name__ == "__main__":
    folder, *network = sys.argv[1:]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1 if network else 3)
    if network:
        address = f"127.0.0.1:{network[0]}"
        jax.distributed.initialize(address, 2, int(network[1]), coordinator_bind_address=address)
    run(checkpoint=f"{folder}/checkpoint").save(f"{folder}/{jax.process_index()}.nc")
    if network:
        if jax.process_index():
            Job.run = late_and_failing
        try:
            rivals = {"sound": POLICY, "failing": policies.UCB1(1)}
            jb.compare(rivals, ENV, horizon=5, trials=200, curves=True)
        except jb.SimulationError as error:
            print(list(error.results), error.failures)
        try:
            run(seed=jax.process_index())
        except ValueError as error:
            print(error)
