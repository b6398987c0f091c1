"""A 40 ms urgent CUDA request against three low jobs that queue 1 ms kernels, on the double.

Each round times the request natively alone, under gputurn against the low jobs, and natively
against them. A figure is the median over the rounds of that round's ratio.
"""

from collections.abc import Iterator

from bench import cuda_trials
from bench.figure import Figure


def measure() -> Iterator[Figure]:
    with cuda_trials.on_the_double() as stage:
        yield from cuda_trials.priority(stage, rounds=5)
