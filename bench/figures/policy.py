"""One round of the policy's decisions, with 1,000 jobs queued for eight devices."""

import subprocess
from collections.abc import Iterator

from harness import BUILD

from bench.figure import Figure, percentile


def measure() -> Iterator[Figure]:
    lines = subprocess.check_output([BUILD / "bench" / "decide"]).split()
    rounds = [int(line) / 1e6 for line in lines]
    for percent in (50, 99):
        note = f"of {len(rounds)} rounds"
        yield Figure(f"p{percent}", percentile(rounds, percent), "ms", at_most=1, note=note)
