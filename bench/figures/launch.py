"""What gputurn adds to an empty launch in a job that is alone: 150 ns or 3% at most.

PoCL's own cost varies by more than that, so the null driver gives the sharper figure.
"""

from collections.abc import Iterator
from statistics import median

from harness import Instance
from opencl import null_driver

from bench import jobs
from bench.figure import Figure, differences, interval

# Each driver's environment, the launches in a trial, and the rounds in a lineup.
DRIVERS = {"null driver": (null_driver(), 50_000, 50), "PoCL": (jobs.ONE_CORE, 1000, 200)}


def measure() -> Iterator[Figure]:
    for name, (env, launches, rounds) in DRIVERS.items():
        with Instance() as instance:
            work = ("empty", launches, 0)
            times = jobs.time_alone(instance, work, lineups=5, rounds=rounds, env=env)
        each = {side: [time * 1e6 / launches for time in times[side]] for side in times}
        native = median(each["native"])
        yield Figure(f"{name}: native", native, "ns", digits=0)
        for side, limit in (("managed", max(150, native * 0.03)), ("control", None)):
            added = differences(each[side], each["native"])
            note = interval(added, 0)
            yield Figure(f"{name}: {side} adds", median(added), "ns", limit, digits=0, note=note)
