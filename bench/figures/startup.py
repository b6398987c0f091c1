"""What `gputurn run -- true` adds to `true`, with the daemon up."""

import os
import time
from collections.abc import Iterator, Mapping
from functools import partial
from statistics import median

from harness import GPUTURN, Instance

from bench import jobs
from bench.figure import Figure, differences, interleave, interval, percentile

TRUE = "/bin/true"


def time_command(env: Mapping[str, str], *command: str) -> float:
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(command[0], command, env), 0)
    elapsed = time.perf_counter() - started
    if status != 0:
        raise RuntimeError(f"{' '.join(command)} failed")
    return elapsed * 1000


def measure() -> Iterator[Figure]:
    with Instance() as instance:
        env = {**instance.env, **jobs.ONE_CORE}
        trials = {
            "native": partial(time_command, env, TRUE),
            "managed": partial(time_command, env, GPUTURN, "run", "--", TRUE),
        }
        first = trials["managed"]()
        interleave(trials, 50)
        times = interleave(trials, 500)
    added = differences(times["managed"], times["native"])
    yield Figure("true", median(times["native"]), "ms")
    yield Figure("run adds, p50", median(added), "ms", at_most=5, note=interval(added, 2))
    yield Figure("run adds, p90", percentile(added, 90), "ms")
    yield Figure("the run that starts the daemon", first, "ms", digits=0, note="one sample")
