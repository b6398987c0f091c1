"""The daemon's wake-ups and memory, with a job that has stopped working and with none."""

import time
from collections.abc import Iterator
from pathlib import Path

from harness import Instance

from bench import jobs
from bench.figure import Figure

SETTLE_SECONDS = 3
WATCH_SECONDS = 8


def field(status: Path, name: str) -> int:
    lines = dict(line.split(":", 1) for line in status.read_text().splitlines())
    return int(lines[name].split()[0])


def switches(pid: int) -> int:
    return sum(
        field(status, name)
        for status in Path(f"/proc/{pid}/task").glob("*/status")
        for name in ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
    )


def watch(pid: int, situation: str) -> Iterator[Figure]:
    time.sleep(SETTLE_SECONDS)
    before = switches(pid)
    time.sleep(WATCH_SECONDS)
    wakeups = switches(pid) - before
    resident = field(Path(f"/proc/{pid}/status"), "VmRSS") / 1024
    yield Figure(f"{situation}: wake-ups in {WATCH_SECONDS} s", wakeups, "", at_most=0, digits=0)
    yield Figure(f"{situation}: resident memory", resident, "MiB", at_most=10, digits=1)


def measure() -> Iterator[Figure]:
    with Instance() as instance:
        unit = jobs.millisecond(instance)
        urgent = jobs.Stopwatch(instance, ("--priority", "urgent"))
        with jobs.bulk_jobs(instance, unit, managed=True):
            for _ in range(20):
                jobs.request(urgent, unit)
        pid = instance.daemon_pid()
        yield from watch(pid, "one idle job")
        urgent.end()
        yield from watch(pid, "no job")
