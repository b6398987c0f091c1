"""An urgent request of forty 1 ms kernels against another thread, which queues its own 500 deep.

Under gputurn the program is unmodified, and a rule on the thread's name ranks it. In the
cooperative baseline the bulk thread queues one kernel at a time, and polls a lock file between.
"""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from harness import Instance, wait_until
from opencl import CREW, Puppet

from bench import jobs
from bench.figure import Figure, percentile, ratios

ROUNDS = 5
ALONE_REQUESTS = 8
REQUEST_KERNELS = 40
REQUESTS = {"native": 10, "lock file": 20, "managed": 30}
TARGETS = {50: 1.15, 90: 1.35}
RULE = "[rule prover]\nthread = prover\npriority = urgent\n"


@dataclass(frozen=True)
class Contest:
    latencies: list[float]
    # Kernel time, urgent and bulk, for each second of the contest.
    work_rate: float


def start(instance: Instance, side: str) -> Puppet:
    crew = jobs.start(instance, CREW, () if side == "managed" else None)
    if side == "lock file":
        crew(f"main cooperate {instance.dir / 'urgent.lock'}")
    crew("sealer queue bulk")
    crew("prover queue fast")
    crew("prover steps fast block_proof 1 0")  # The first launch of a kernel compiles it.
    return crew


def request(crew: Puppet, unit: float) -> float:
    time.sleep(random.uniform(0.01, 0.05))
    each = unit * jobs.REQUEST_MS / REQUEST_KERNELS
    return float(crew(f"prover steps fast block_proof {REQUEST_KERNELS} {each}")) / 1e6


def contest(crew: Puppet, unit: float, count: int) -> Contest:
    goal = crew("main done bulk") + 20
    crew(f"sealer busy bulk bulk_proof {unit * jobs.BULK_KERNEL_MS} {jobs.BULK_DEPTH}")
    wait_until(lambda: crew("main done bulk") >= goal, "the bulk thread to get going")
    laps, started = -crew("main done bulk"), time.monotonic()
    latencies = [request(crew, unit) for _ in range(count)]
    laps += crew("main done bulk")
    elapsed = time.monotonic() - started
    crew("main rest bulk")
    crew("sealer finish bulk")
    work = laps * jobs.BULK_KERNEL_MS + count * jobs.REQUEST_MS
    return Contest(latencies, work / 1000 / elapsed)


def summary(name: str, values: list[float], at_most: float | None = None) -> Figure:
    rounds = " ".join(f"{value:.2f}" for value in values)
    return Figure(name, median(values), "x", at_most, note=f"rounds: {rounds}")


def measure() -> Iterator[Figure]:
    alone: list[list[float]] = []
    contests: dict[str, list[Contest]] = {side: [] for side in REQUESTS}
    with Instance() as instance:
        (instance.dir / "gputurn.conf").write_text(RULE)
        unit = jobs.millisecond(instance)
        crews = {side: start(instance, side) for side in REQUESTS}
        for _ in range(ROUNDS):
            alone.append([])
            for side in random.sample(list(crews), len(crews)):
                alone[-1] += [request(crews["native"], unit) for _ in range(ALONE_REQUESTS)]
                contests[side].append(contest(crews[side], unit, REQUESTS[side]))

    for percent, target in TARGETS.items():
        base = [percentile(latencies, percent) for latencies in alone]
        yield Figure(f"p{percent} alone", median(base), "ms", digits=1)
        for side, rounds in contests.items():
            against = [percentile(each.latencies, percent) for each in rounds]
            limit = target if side == "managed" else None
            yield summary(f"p{percent} {side}, over alone", ratios(against, base), limit)

    rates = {side: [each.work_rate for each in rounds] for side, rounds in contests.items()}
    for side in ("lock file", "managed"):
        yield summary(f"work done, {side}, over native", ratios(rates[side], rates["native"]))
