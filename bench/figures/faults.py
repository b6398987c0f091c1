"""How long the others wait when the daemon or a job is killed or stopped: the worst of five.

The survivor has a little work to do, and the figure is the time from the signal until it is done.
"""

import os
import random
import signal
import time
from collections.abc import Iterator

from harness import Instance
from opencl import PUPPET, Puppet

from bench import jobs
from bench.figure import Figure

TRIALS = 5
WORK = "kernels 10 1"


def ready(instance: Instance, priority: str | None) -> Puppet:
    job = jobs.start(instance, PUPPET, ("--priority", priority) if priority else None)
    job(WORK)
    job("finish")
    return job


def trial(victim: str, number: signal.Signals) -> tuple[float, int]:
    """The survivor's delay in milliseconds, and its result."""
    with Instance() as instance:
        low, urgent = ready(instance, "low"), ready(instance, "urgent")
        pids = {"daemon": instance.daemon_pid(), "low job": low("pid"), "urgent job": urgent("pid")}
        if victim == "low job":
            survivor = urgent
            low(f"busy 1 {jobs.BULK_DEPTH}")
            time.sleep(random.uniform(0.05, 0.15))
        else:
            survivor = low
            urgent("busy 1")
            time.sleep(0.05)
            low(WORK)
            time.sleep(random.uniform(0.1, 0.2))
            if low("completed") == 20:
                raise RuntimeError("the low job was not held, so there is no delay to measure")

        started = time.monotonic()
        os.kill(pids[victim], number)
        if victim == "low job":
            urgent(WORK)
        elif victim == "daemon":
            # From here on, nothing but the fault keeps the low job waiting.
            urgent("rest")
        result = survivor("checksum")
        return (time.monotonic() - started) * 1000, result


def measure() -> Iterator[Figure]:
    with Instance() as instance:
        native = ready(instance, None)
        native(WORK)
        expected = native("checksum")

    wrong = 0
    for victim in ("daemon", "urgent job", "low job"):
        for number in (signal.SIGKILL, signal.SIGSTOP):
            delays, results = zip(*(trial(victim, number) for _ in range(TRIALS)))
            wrong += sum(result != expected for result in results)
            name, note = f"{number.name} to the {victim}", f"best {min(delays):.0f}"
            yield Figure(name, max(delays), "ms", at_most=1000, digits=0, note=note)
    yield Figure("results that differ from native", wrong, "", at_most=0, digits=0)
