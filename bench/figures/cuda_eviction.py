"""How long an urgent 700 MiB job waits for a CUDA one that sleeps on 400 MiB of a 1 GiB double.

The wait is the whole of `gputurn run --gpu-mem 700M -- true`. A checkpoint moves all of a process's
memory, so it is compared with a native read of as much into fresh memory, and with the driver's
own checkpoint calls made by a native process.
"""

import time
from collections.abc import Iterator
from statistics import median

from cuda_double import Cards
from harness import Instance

from bench.figure import Figure, interleave, interval, ratios

MOVED_MIB = 400
ROUNDS = 9


def measure() -> Iterator[Figure]:
    with Instance() as instance, Instance() as apart:
        cards = Cards(instance, 1 << 30)
        cards.allow_eviction()
        sleeper = cards.managed("--priority", "low", "--name", "low")
        native = Cards(apart, 1 << 30).native()
        for job in (sleeper, native):
            job(f"alloc a {MOVED_MIB}")

        def urgent_start() -> float:
            before, began = cards.counters().checkpoints, time.perf_counter()
            instance("run", "--priority", "urgent", "--gpu-mem", "700M", "--", "true")
            took = time.perf_counter() - began
            assert sleeper("verify a") == 0 and cards.counters().checkpoints == before + 1
            return took * 1e3

        def bare_checkpoint() -> float:
            began = time.perf_counter()
            native("process lock")
            native("process checkpoint")
            took = time.perf_counter() - began
            native("process restore")
            native("process unlock")
            return took * 1e3

        trials = {
            "wait": urgent_start,
            "read": lambda: float(native("read a")) / 1e6,
            "checkpoint": bare_checkpoint,
        }
        times = interleave(trials, ROUNDS)
        assert cards.usage().refusals == 0

    yield Figure("urgent job starts after", median(times["wait"]), "ms", digits=0)
    for kind in ("read", "checkpoint"):
        over = ratios(times["wait"], times[kind])
        yield Figure(f"native {kind} of {MOVED_MIB} MiB", median(times[kind]), "ms", digits=0)
        yield Figure("  start over that", median(over), "x", 1.5, note=interval(over, 2))
