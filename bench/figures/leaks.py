"""What remembering call stacks costs: 5 µs an allocation, and 5% with --leaks, at most.

An allocation's cost is all that gputurn adds to making and releasing a buffer, 30 calls deep, on a
driver that does nothing. The real programs are timed from start to end, report included.
"""

import ctypes.util
import importlib.util
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

from harness import GPUTURN, ROOT, Instance
from leaky import LEAKY
from opencl import null_driver, pocl

from bench.figure import Figure, differences, interleave, interval, ratios

SCRIPTS = ROOT / "tests" / "programs" / "python"
SIDES = {"native": (), "managed": (GPUTURN, "run"), "--leaks": (GPUTURN, "run", "--leaks")}
PROGRAM_ROUNDS = 15


class Churner:
    def __init__(self, instance: Instance, prefix: Sequence[str]) -> None:
        self.process = instance.spawn(*prefix, LEAKY, "churns", env=null_driver())
        self.resident_kib = 0

    def time(self, count: int, with_events: bool = False) -> float:
        """Microseconds for each buffer."""
        self.process.stdin.write(f"{count} {with_events:d}\n")
        self.process.stdin.flush()
        nanoseconds, self.resident_kib = map(int, self.process.stdout.readline().split())
        return nanoseconds / 1000


def allocations(instance: Instance) -> Iterator[Figure]:
    churners = {side: Churner(instance, prefix) for side, prefix in SIDES.items()}
    times = interleave({side: partial(each.time, 5000) for side, each in churners.items()}, 60)
    for side in ("managed", "--leaks"):
        added = differences(times[side], times["native"])
        yield Figure(f"an allocation: {side} adds", median(added), "µs", 5, note=interval(added, 2))

    churner = churners["--leaks"]
    churner.time(20_000, with_events=True)
    before = churner.resident_kib
    churner.time(500_000, with_events=True)
    grown = churner.resident_kib - before
    yield Figure("memory gained over a million objects", grown, "KiB", at_most=512, digits=0)


def real_programs() -> dict[str, Sequence[object]]:
    programs: dict[str, Sequence[object]] = {}
    if importlib.util.find_spec("pyopencl"):
        programs["PyOpenCL"] = (sys.executable, SCRIPTS / "use_pyopencl.py")
        if ctypes.util.find_library("clblast"):
            programs["CLBlast"] = (sys.executable, SCRIPTS / "use_clblast.py")
    if shutil.which("clpeak"):
        programs["clpeak's empty launches"] = ("clpeak", "--kernel-latency")
    return programs


def time_run(instance: Instance, *arguments: object) -> float:
    started = time.perf_counter()
    instance("run", *arguments, env=pocl(), patience=600)
    return time.perf_counter() - started


def measure() -> Iterator[Figure]:
    with Instance() as instance:
        yield from allocations(instance)
    programs = real_programs()
    if len(programs) < 3:
        print("  (more real programs are timed once `./dev real` has installed them)")
    for name, command in programs.items():
        with Instance() as instance:
            trials = {
                "plain": partial(time_run, instance, "--", *command),
                "--leaks": partial(time_run, instance, "--leaks", "--", *command),
            }
            trials["plain"]()  # fills the kernel caches
            times = interleave(trials, PROGRAM_ROUNDS)
        over = ratios(times["--leaks"], times["plain"])
        yield Figure(f"{name}: --leaks", median(over), "x", 1.05, digits=3, note=interval(over, 3))
