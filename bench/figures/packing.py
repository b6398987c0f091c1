"""Seven jobs of known size on a 1 GiB device, against their best packing run natively.

Each fills its memory and keeps it for a second and a half. They are submitted largest first, which
plain first come, first served would run in four waves; the best is three.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

from harness import GPUTURN, Instance, wait_until
from opencl import MIB, PUPPET, FiniteDriver

from bench.figure import Figure, interleave, ratios

BEST_PACKING = ((600, 400), (600, 400), (300, 300, 300))
SIZES = sorted((size for wave in BEST_PACKING for size in wave), reverse=True)
ROUNDS = 3

JOB = 'mkfifo "$0/$$"; { echo "alloc a $2"; read -r _ <"$0/$$"; sleep 1.5; } | "$1" >"$0/$$"'


def command(instance: Instance, size: int) -> Sequence[object]:
    return ("sh", "-c", JOB, instance.dir, PUPPET, size)


def best(instance: Instance) -> float:
    started = time.monotonic()
    for wave in BEST_PACKING:
        for job in [instance.spawn(*command(instance, size)) for size in wave]:
            job.communicate()
    return time.monotonic() - started


def managed(instance: Instance, declared: bool) -> float:
    started = time.monotonic()
    runs = []
    for size in SIZES:
        options = ("--gpu-mem", f"{size + 1}M") if declared else ()
        runs.append(instance.spawn(GPUTURN, "run", *options, "--", *command(instance, size)))
        wait_until(lambda: len(instance.json("status")["jobs"]) == len(runs), "it to be known")
    for run in runs:
        run.communicate()
    return time.monotonic() - started


def measure() -> Iterator[Figure]:
    with Instance() as instance:
        driver = FiniteDriver(instance, largest=1024 * MIB)
        instance.env.update(driver.env)
        managed(instance, declared=True)  # From this run the sizes are learned.
        trials = {
            "best": partial(best, instance),
            "declared": partial(managed, instance, True),
            "learned": partial(managed, instance, False),
        }
        times = interleave(trials, ROUNDS)
        events = instance.json("log", "--limit", "0")["events"]
        refusals = driver.usage().refusals
    yield Figure("best packing", median(times["best"]), "s")
    for name in ("declared", "learned"):
        over = ratios(times[name], times["best"])
        note = "rounds: " + " ".join(f"{ratio:.2f}" for ratio in over)
        yield Figure(f"{name}, over the best", median(over), "x", at_most=1.10, note=note)
    evictions = sum(event["kind"] == "evicted" for event in events)
    yield Figure("evictions", evictions, "", at_most=0, digits=0)
    yield Figure("refusals by the driver", refusals, "", at_most=0, digits=0)
