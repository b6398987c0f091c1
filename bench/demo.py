"""A missed deadline, without gputurn and with it."""

import sys

from harness import Instance

from bench import jobs

DEADLINE_MS = 2 * jobs.REQUEST_MS
PROOFS = 6
MS_PER_MARK = 4
LOG_LINES = 5


def prove(prover: jobs.Stopwatch, unit: float) -> int:
    """Shows each proof's time, and returns how many were late."""
    late = 0
    deadline_mark = DEADLINE_MS // MS_PER_MARK
    for _ in range(PROOFS):
        took = jobs.request(prover, unit)
        late += took > DEADLINE_MS
        bar = "#" * min(round(took / MS_PER_MARK), 60)
        line = f"  {took:4.0f} ms  {bar[:deadline_mark]:{deadline_mark}}|{bar[deadline_mark:]}"
        print(line, "late" if took > DEADLINE_MS else "", flush=True)
    return late


def main() -> int:
    print(
        f"An urgent proof takes {jobs.REQUEST_MS} ms of device time and is due in {DEADLINE_MS} ms,"
        f" at the |.\n{jobs.BULK_JOBS} bulk jobs keep the device full. All are ordinary OpenCL"
        " programs; the device is\none CPU core, through PoCL.",
        flush=True,
    )
    with Instance() as instance:
        unit = jobs.millisecond(instance)

        print("\nWithout gputurn:")
        prover = jobs.Stopwatch(instance, None)
        with jobs.bulk_jobs(instance, unit, managed=False):
            late_without = prove(prover, unit)

        print("\nWith `gputurn run --priority urgent`, and the bulk jobs at `--priority low`:")
        prover = jobs.Stopwatch(instance, ("--priority", "urgent", "--name", "proof"))
        with jobs.bulk_jobs(instance, unit, managed=True):
            late_with = prove(prover, unit)
            log = instance("log").stdout.splitlines()

    print("\nThe end of `gputurn log`, which says who waited for whom:")
    for line in log[-LOG_LINES:]:
        print(f"  {line}")
    print(f"\nLate proofs: {late_without} of {PROOFS} without gputurn, {late_with} with it.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
