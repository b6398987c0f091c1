"""Seven jobs of known size on one device, against their best packing run natively.

Each fills its memory and keeps it for a second and a half. They are submitted largest first, which
plain first come, first served would run in four waves; the best is three.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from harness import GPUTURN, Instance, wait_until

from bench.figure import Figure, interleave, ratios

ROUNDS = 3
JOB = 'mkfifo "$0/$$"; { echo "alloc a $2"; read -r _ <"$0/$$"; sleep 1.5; } | "$1" >"$0/$$"'


@dataclass(frozen=True)
class Packing:
    instance: Instance
    puppet: Path
    waves: Sequence[Sequence[int]]  # the best packing, in MiB
    overhead: int  # what a job takes besides, in MiB
    refusals: Callable[[], int]

    def command(self, size: int) -> Sequence[object]:
        return ("sh", "-c", JOB, self.instance.dir, self.puppet, size)

    def best(self) -> float:
        started = time.monotonic()
        for wave in self.waves:
            for job in [self.instance.spawn(*self.command(size)) for size in wave]:
                job.communicate()
        return time.monotonic() - started

    def managed(self, declared: bool) -> float:
        instance = self.instance
        started = time.monotonic()
        runs = []
        for size in sorted((size for wave in self.waves for size in wave), reverse=True):
            options = ("--gpu-mem", f"{size + self.overhead}M") if declared else ()
            runs.append(instance.spawn(GPUTURN, "run", *options, "--", *self.command(size)))
            wait_until(lambda: len(instance.json("status")["jobs"]) == len(runs), "it to be known")
        for run in runs:
            run.communicate()
        return time.monotonic() - started

    def measure(self) -> Iterator[Figure]:
        self.managed(declared=True)  # From this run the sizes are learned.
        trials: dict[str, Callable[[], float]] = {
            "best": self.best,
            "declared": partial(self.managed, True),
            "learned": partial(self.managed, False),
        }
        times = interleave(trials, ROUNDS)
        kinds = [event["kind"] for event in self.instance.json("log", "--limit", "0")["events"]]
        yield Figure("best packing", median(times["best"]), "s")
        for name in ("declared", "learned"):
            over = ratios(times[name], times["best"])
            note = "rounds: " + " ".join(f"{ratio:.2f}" for ratio in over)
            yield Figure(f"{name}, over the best", median(over), "x", at_most=1.10, note=note)
        yield Figure("evictions", kinds.count("evicted"), "", at_most=0, digits=0)
        yield Figure("refusals", self.refusals() + kinds.count("refused"), "", at_most=0, digits=0)
