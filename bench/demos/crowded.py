"""Crowded card: four tasks that each fit, and together do not."""

import contextlib
from collections.abc import Sequence

from harness import Instance
from opencl import PUPPET, FiniteDriver, Puppet

from bench import jobs
from bench.demos.story import heading, quote, say

TASKS = 4
BUFFERS = [f"b{number}" for number in range(4)]
BUFFER_MIB = 100


def seal(tasks: Sequence[Puppet]) -> int:
    """Grows the tasks side by side, shows how each fares, and returns how many failed."""
    steps = [f"alloc {name} {BUFFER_MIB}" for name in BUFFERS]
    steps += [f"{verb} {name}" for verb in ("touch", "verify") for name in BUFFERS]
    for task in tasks:
        task(steps[0])
    for task in tasks:
        task(steps[1])
    for task in tasks:
        task.send("\n".join(steps[2:]))
        with contextlib.suppress(BrokenPipeError):
            task.process.stdin.close()
    failed = 0
    for number, task in enumerate(tasks, 1):
        errors = [line for line in task.process.stdout if line not in ("ok\n", "ok 0\n")]
        task.process.wait()
        failed += bool(errors)
        quote(f"seal-{number}: " + (f"OpenCL {errors[0]}" if errors else "done, every word right"))
    return failed


def main() -> int:
    say(
        f"{TASKS} tasks each grow to {len(BUFFERS) * BUFFER_MIB} MiB on a card of 1 GiB, and"
        " declare nothing. The card is a test driver over PoCL, which refuses what does not fit."
    )
    with Instance() as instance:
        card = FiniteDriver(instance).env
        instance.env.update(card)
        heading("Without gputurn:")
        failed_without = seal([jobs.start(instance, PUPPET, None, card) for _ in range(TASKS)])

        heading("Each under `gputurn run`:")
        tasks = []
        for number in range(1, TASKS + 1):
            tasks.append(jobs.start(instance, PUPPET, ("--name", f"seal-{number}"), card))
            tasks[-1]("pid")  # so that its id is its number
        failed_with = seal(tasks)
        log = instance("log").stdout.splitlines()

    heading("`gputurn log` says who waited, and who made room:")
    quote("\n".join([line for line in log if "waited-memory" in line or " evicted " in line][:4]))
    heading(f"Failed tasks: {failed_without} of {TASKS} without gputurn, {failed_with} with it.")
    return 0 if failed_without > 0 and failed_with == 0 else 1
