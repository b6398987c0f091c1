"""Missed deadline: an urgent thread waits behind another thread's long kernels."""

import random
import time

from harness import Instance, wait_until
from opencl import CREW

from bench import jobs
from bench.demos.story import heading, quote, say

DEADLINE_MS = 2 * jobs.REQUEST_MS
BULK_KERNEL_MS = 1000
BULK_GROUPS = 4096
PROOFS = 4
MS_PER_MARK = 4
LONGEST_BAR = 70
RULE = "[rule proofs]\nthread = prover\npriority = urgent\n"


def show(took: float) -> None:
    due = DEADLINE_MS // MS_PER_MARK
    bar = "#" * min(round(took / MS_PER_MARK), LONGEST_BAR)
    verdict = " late" if took > DEADLINE_MS else ""
    print(f"  {took:5.0f} ms  {bar[:due]:{due}}|{bar[due:]}{verdict}", flush=True)


def prove(instance: Instance, unit: float, options: tuple[str, ...] | None) -> int:
    """Shows each proof's time, and returns how many were late."""
    crew = jobs.start(instance, CREW, options)
    crew("prover queue fast")
    crew(f"main groups {BULK_GROUPS}")
    crew("sealer queue bulk")
    # The first launch of a kernel compiles it.
    crew("prover steps fast block_proof 1 0")
    crew("sealer steps bulk bulk_proof 1 0")
    crew(f"sealer busy bulk bulk_proof {unit * BULK_KERNEL_MS} 1")
    time.sleep(0.2)
    late = 0
    for _ in range(PROOFS):
        time.sleep(random.uniform(0.01, 0.05))
        took = crew(f"prover steps fast block_proof 1 {unit * jobs.REQUEST_MS}") / 1e6
        late += took > DEADLINE_MS
        show(took)
    crew("main rest bulk")
    crew("sealer finish bulk")
    crew.end()
    return late


def main() -> int:
    say(
        f"One ordinary OpenCL program has two threads. 'prover' needs {jobs.REQUEST_MS} ms of the"
        f" device for a proof that is due in {DEADLINE_MS} ms, at the |. 'sealer' runs kernels of"
        " a second each. The device is one CPU core, through PoCL."
    )
    with Instance() as instance:
        unit = jobs.millisecond(instance)
        heading("Without gputurn:")
        late_without = prove(instance, unit, None)

        heading("The same program under `gputurn run`, with this in gputurn.conf:")
        (instance.dir / "gputurn.conf").write_text(RULE)
        quote(RULE)
        print()
        late_with = prove(instance, unit, ("--name", "miner"))
        wait_until(lambda: not instance.json("status")["jobs"], "the job to end")
        waits = [line for line in instance("log").stdout.splitlines() if " held " in line]

    heading("`gputurn log` says who waited for whom:")
    quote("\n".join(waits[-2:]))
    heading(f"Late proofs: {late_without} of {PROOFS} without gputurn, {late_with} with it.")
    return 0
