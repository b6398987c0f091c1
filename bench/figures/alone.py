"""What a job of real kernels loses when it has the device to itself."""

from collections.abc import Iterator
from statistics import median

from harness import Instance

from bench import jobs
from bench.figure import Figure, interval, ratios

# Every trial is 20 ms of work: how it is queued, how many kernels, and their length.
WORKLOADS = {
    "1 ms kernels, queued": ("batch", 20, 1.0),
    "0.1 ms kernels, queued": ("batch", 200, 0.1),
    "1 ms kernels, one by one": ("steps", 20, 1.0),
}


def measure() -> Iterator[Figure]:
    with Instance() as instance:
        unit = jobs.millisecond(instance)
        for name, (shape, count, length) in WORKLOADS.items():
            times = jobs.time_alone(instance, (shape, count, length * unit), lineups=3, rounds=60)
            for side, limit in (("managed", 1.01), ("control", None)):
                over = ratios(times[side], times["native"])
                note = interval(over, 3)
                yield Figure(f"{name}: {side}", median(over), "x", limit, digits=3, note=note)
