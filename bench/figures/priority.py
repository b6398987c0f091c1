"""A 40 ms urgent request against three low jobs that queue 1 ms kernels 500 deep.

Each round times the request natively alone, then under gputurn against the low jobs, alone again,
and natively against them. A figure is the median over the rounds of that round's ratio.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from harness import Instance

from bench import jobs
from bench.figure import Figure, percentile, ratios

ROUNDS = 5
ALONE_REQUESTS = 10
MANAGED_REQUESTS = 40
NATIVE_REQUESTS = 12
SAME_CLAIM_SECONDS = 0.02


@dataclass(frozen=True)
class Contest:
    latencies: list[float]
    # Kernel time, urgent and bulk, for each second of the contest.
    work_rate: float


def contest(instance: Instance, urgent: jobs.Stopwatch, unit: float, managed: bool) -> Contest:
    count = MANAGED_REQUESTS if managed else NATIVE_REQUESTS
    with jobs.bulk_jobs(instance, unit, managed) as bulk:
        laps, started = -sum(job("laps") for job in bulk), time.monotonic()
        latencies = [jobs.request(urgent, unit) for _ in range(count)]
        laps += sum(job("laps") for job in bulk)
        elapsed = time.monotonic() - started
    work = laps * jobs.BULK_KERNEL_MS + count * jobs.REQUEST_MS
    return Contest(latencies, work / 1000 / elapsed)


def summary(
    name: str, values: list[float], at_most: float | None = None, at_least: float | None = None
) -> Figure:
    rounds = " ".join(f"{value:.2f}" for value in values)
    return Figure(name, median(values), "x", at_most, at_least, note=f"rounds: {rounds}")


def device_drains(events: list[dict[str, float]]) -> list[float]:
    """In milliseconds. The log has a line for each low job, and the device waits for the last."""
    if not events:
        raise RuntimeError("gputurn log shows no drain")
    longest: list[float] = []
    claimed_at = 0.0
    for event in sorted(events, key=lambda event: event["time"]):
        if event["time"] - claimed_at > SAME_CLAIM_SECONDS:
            claimed_at = event["time"]
            longest.append(0)
        longest[-1] = max(longest[-1], event["length"] * 1000)
    return longest


def measure() -> Iterator[Figure]:
    alone, managed, native = [], [], []
    with Instance() as instance:
        unit = jobs.millisecond(instance)
        plain = jobs.Stopwatch(instance, None)
        urgent = jobs.Stopwatch(instance, ("--priority", "urgent"))
        for _ in range(ROUNDS):
            before = [jobs.request(plain, unit) for _ in range(ALONE_REQUESTS)]
            managed.append(contest(instance, urgent, unit, managed=True))
            alone.append(before + [jobs.request(plain, unit) for _ in range(ALONE_REQUESTS)])
            native.append(contest(instance, plain, unit, managed=False))
        events = instance.json("log", "--limit", "0")["events"]

    for percent, target in ((50, 1.10), (90, 1.25)):
        base = [percentile(latencies, percent) for latencies in alone]
        yield Figure(f"p{percent} alone", median(base), "ms", digits=1)
        for name, contests, limit in (("native", native, None), ("managed", managed, target)):
            against = [percentile(each.latencies, percent) for each in contests]
            yield summary(f"p{percent} {name}, over alone", ratios(against, base), at_most=limit)

    work = ratios([each.work_rate for each in managed], [each.work_rate for each in native])
    yield summary("work done together, over native", work, at_least=0.90)

    drains = device_drains([event for event in events if event["kind"] == "drain"])
    for percent in (50, 90):
        note = f"of {len(drains)} claims in the log"
        yield Figure(f"p{percent} time to drain", percentile(drains, percent), "ms", note=note)
