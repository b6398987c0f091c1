"""How long an urgent 600 MiB job waits for a low one that holds 800 MiB of 1 GiB and sleeps.

The wait is the whole of `gputurn run --gpu-mem 600M -- true`. It is compared with a native
read of the buffers that have to move. Their new home has to be faulted in, so the target is on a
read into fresh memory; a read into touched memory is the floor.
"""

import time
from collections.abc import Iterator
from statistics import median

from harness import BUILD, Instance
from opencl import MIB, PUPPET, FiniteDriver, pocl

from bench import jobs
from bench.figure import Figure, interleave, interval, ratios

BUFFERS = [f"b{index}" for index in range(8)]
BUFFER_MIB = 100
MOVED_MIB = 400
ROUNDS = 11


def measure() -> Iterator[Figure]:
    with Instance() as instance:
        card = FiniteDriver(instance)
        copier = jobs.start(instance, BUILD / "bench" / "copier", None, pocl())
        sleeper = jobs.start(instance, PUPPET, ("--priority", "low", "--name", "low"), card.env)
        for name in BUFFERS:
            sleeper(f"alloc {name} {BUFFER_MIB}")

        def urgent_start() -> float:
            began = time.perf_counter()
            instance("run", "--priority", "urgent", "--gpu-mem", "600M", "--", "true", env=card.env)
            took = time.perf_counter() - began
            assert instance.job("low")["gpu_memory_evicted"] == MOVED_MIB * MIB
            assert all(sleeper(f"verify {name}") == 0 for name in BUFFERS)
            return took * 1e3

        trials = {
            "wait": urgent_start,
            "fresh": lambda: float(copier(f"fresh {MOVED_MIB}")) / 1e6,
            "touched": lambda: float(copier(f"touched {MOVED_MIB}")) / 1e6,
        }
        times = interleave(trials, ROUNDS)
        assert card.usage().refusals == 0

    yield Figure("urgent job starts after", median(times["wait"]), "ms", digits=0)
    for kind, limit in (("fresh", 1.5), ("touched", None)):
        over = ratios(times["wait"], times[kind])
        yield Figure(f"{MOVED_MIB} MiB into {kind} memory", median(times[kind]), "ms", digits=0)
        yield Figure("  start over that", median(over), "x", limit, note=interval(over, 2))
