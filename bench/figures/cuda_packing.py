"""Seven CUDA jobs of known size on a 256 MiB double, against their best packing run natively.

Each fills its memory and keeps it for a second and a half. They are submitted largest first, which
plain first come, first served would run in four waves; the best is three.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

from cuda_double import CONTEXT, PUPPET, Cards
from harness import GPUTURN, Instance, wait_until
from opencl import MIB

from bench.cuda_trials import over
from bench.figure import Figure, interleave, ratios
from bench.figures.packing import JOB

BEST_PACKING = ((144, 96), (144, 96), (74, 74, 74))
SIZES = sorted((size for wave in BEST_PACKING for size in wave), reverse=True)
ROUNDS = 3


def command(instance: Instance, size: int) -> Sequence[object]:
    return ("sh", "-c", JOB, instance.dir, PUPPET, size)


def best(instance: Instance) -> float:
    began = time.monotonic()
    for wave in BEST_PACKING:
        for job in [instance.spawn(*command(instance, size)) for size in wave]:
            job.communicate()
    return time.monotonic() - began


def managed(instance: Instance, declared: bool) -> float:
    began = time.monotonic()
    runs = []
    for size in SIZES:
        options = ("--gpu-mem", f"{size + CONTEXT // MIB}M") if declared else ()
        runs.append(instance.spawn(GPUTURN, "run", *options, "--", *command(instance, size)))
        wait_until(lambda: len(instance.json("status")["jobs"]) == len(runs), "it to be known")
    for run in runs:
        run.communicate()
    return time.monotonic() - began


def measure() -> Iterator[Figure]:
    with Instance() as instance:
        cards = Cards(instance, 256 * MIB)
        cards.allow_eviction()
        managed(instance, declared=True)  # From this run the sizes are learned.
        trials = {
            "best": partial(best, instance),
            "declared": partial(managed, instance, True),
            "learned": partial(managed, instance, False),
        }
        times = interleave(trials, ROUNDS)
        kinds = [event["kind"] for event in instance.json("log", "--limit", "0")["events"]]
        refusals = cards.usage().refusals + kinds.count("refused")
    yield Figure("best packing", median(times["best"]), "s")
    for name in ("declared", "learned"):
        yield over(f"{name}, over the best", ratios(times[name], times["best"]), at_most=1.10)
    yield Figure("evictions", kinds.count("evicted"), "", at_most=0, digits=0)
    yield Figure("refusals", refusals, "", at_most=0, digits=0)
