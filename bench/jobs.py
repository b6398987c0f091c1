"""The programs that the benchmarks and the demo run, natively or under gputurn."""

import contextlib
import os
import random
import signal
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from statistics import median

from harness import BUILD, GPUTURN, Instance, wait_until
from opencl import PUPPET, Puppet, pocl

from bench.figure import interleave

STOPWATCH = BUILD / "bench" / "stopwatch"

# Every process computes on the same one core, like jobs on one card.
ONE_CORE: Mapping[str, str] = {**pocl(), "POCL_AFFINITY": "1"}

BULK_JOBS = 3
BULK_KERNEL_MS = 1
BULK_DEPTH = 500
REQUEST_KERNELS = 5
REQUEST_MS = 40


def start(
    instance: Instance,
    program: os.PathLike[str],
    options: Sequence[str] | None,
    env: Mapping[str, str] = ONE_CORE,
) -> Puppet:
    """Under `gputurn run OPTIONS`, or natively if `options` is None."""
    prefix = () if options is None else (GPUTURN, "run", *options, "--")
    return Puppet(instance.spawn(*prefix, program, env=env))


class Stopwatch:
    """Drives bench/stopwatch.c. All times are in milliseconds."""

    def __init__(
        self, instance: Instance, options: Sequence[str] | None, env: Mapping[str, str] = ONE_CORE
    ) -> None:
        self._puppet = start(instance, STOPWATCH, options, env)
        # The first launch of a kernel compiles it.
        self.time("batch", 1)
        self.time("empty", 1)

    def time(self, shape: str, count: int, length: float = 0) -> float:
        return float(self._puppet(f"{shape} {count} {length}")) / 1e6

    def end(self) -> None:
        self._puppet.end()


def millisecond(instance: Instance) -> float:
    """The length to ask for to get a kernel that takes one real millisecond on this machine."""
    stopwatch = Stopwatch(instance, None)
    asked = 10
    took = median(stopwatch.time("steps", 1, asked) for _ in range(21))
    stopwatch.end()
    return asked / took


def request(stopwatch: Stopwatch, unit: float) -> float:
    """One urgent request, after a pause that keeps it out of step with everything else."""
    time.sleep(random.uniform(0.01, 0.05))
    return stopwatch.time("steps", REQUEST_KERNELS, unit * REQUEST_MS / REQUEST_KERNELS)


@contextlib.contextmanager
def bulk_jobs(instance: Instance, unit: float, managed: bool) -> Iterator[list[Puppet]]:
    """Low jobs that keep their queues full of short kernels."""
    jobs = [
        start(instance, PUPPET, ("--priority", "low", "--name", f"bulk-{n}") if managed else None)
        for n in range(1, BULK_JOBS + 1)
    ]
    pids = [job("pid") for job in jobs]
    for job in jobs:
        job("kernel bulk_proof")
    for job in jobs:
        job(f"busy {unit * BULK_KERNEL_MS} {BULK_DEPTH}")
    wait_until(lambda: all(job("laps") >= 20 for job in jobs), "the bulk jobs to get going")
    yield jobs
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    for job in jobs:
        job.process.communicate()


def time_alone(
    instance: Instance,
    work: tuple[str, int, float],
    *,
    lineups: int,
    rounds: int,
    env: Mapping[str, str] = ONE_CORE,
) -> dict[str, list[float]]:
    """Times the same work in turn in a "native" process, a "managed" one, and a "control".

    The control is native too, so its distance from the first shows what the method can resolve.
    Each lineup is three new processes, since one may be lucky in its memory layout.
    """
    samples: dict[str, list[float]] = defaultdict(list)
    for _ in range(lineups):
        options = {"native": None, "control": None, "managed": ()}
        stopwatches = {name: Stopwatch(instance, options[name], env) for name in options}
        trials = {name: partial(each.time, *work) for name, each in stopwatches.items()}
        interleave(trials, 2)
        for name, times in interleave(trials, rounds).items():
            samples[name] += times
        for stopwatch in stopwatches.values():
            stopwatch.end()
    return samples
