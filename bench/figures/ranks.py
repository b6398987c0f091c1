"""Merging the reports of 10,000 ranks, and what the Slurm plugin adds to a step."""

import statistics
import sys
import time
from collections.abc import Iterator

from cluster import Cluster, multiply_records, obstacle, spinning_compiler
from harness import Instance

from bench.figure import Figure, differences, interleave, interval

RANKS = 10_000
ODD_RANK = 7777
ROUNDS = 20


def merging() -> Iterator[Figure]:
    """Eight real ranks are recorded, and their reports copied with other numbers and nodes."""
    with Instance() as instance:
        cluster = Cluster(instance)
        _, job, _ = spinning_compiler(cluster)
        started = time.perf_counter()
        recorded = cluster(f"gputurn why --slurm {job} --record").stdout
        yield Figure("why --slurm, 8 ranks on 2 nodes", time.perf_counter() - started, "s")
        cluster(f"scancel {job}")
        records = instance.dir / "records"
        records.write_text(multiply_records(recorded, RANKS, ODD_RANK))
        times = []
        for _ in range(5):
            started = time.perf_counter()
            lines = instance("why", "--merge", records).stdout.splitlines()
            times.append(time.perf_counter() - started)
        if not lines[0].startswith(f"Rank {ODD_RANK} "):
            raise RuntimeError(f"expected rank {ODD_RANK}, got: {lines[0]}")
        note = f"slowest of 5; {records.stat().st_size >> 20} MiB of records"
        yield Figure(f"why --merge, {RANKS} ranks", max(times), "s", at_most=2, note=note)
        yield Figure("lines that it prints", len(lines), "", at_most=24, digits=0)


def stepping() -> Iterator[Figure]:
    with Instance() as instance:
        cluster = Cluster(instance, "")

        def step(state: str) -> float:
            started = time.perf_counter()
            cluster(f"srun --jobid=1 -N2 --ntasks-per-node=4 -n8 --gputurn={state} true")
            return 1000 * (time.perf_counter() - started)

        cluster("salloc --no-shell -N2 --exclusive")
        step("on")  # starts the daemons
        times = interleave({"on": lambda: step("on"), "off": lambda: step("off")}, ROUNDS)
    added = differences(times["on"], times["off"])
    note = f"to {statistics.median(times['off']):.0f} ms; {interval(added, 0)}"
    yield Figure(
        "the plugin adds, step of 8 tasks", statistics.median(added), "ms", digits=0, note=note
    )


def measure() -> Iterator[Figure]:
    if obstacle():
        print(f"not measured: {obstacle()}; './dev test' fetches Slurm", file=sys.stderr)
        return
    yield from merging()
    yield from stepping()
