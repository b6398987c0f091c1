"""How long CUDA jobs on the double wait when the daemon or a job is killed or stopped.

The survivor has a little work to do, and the figure is the time from the signal until it is done:
the worst of five.
"""

from collections.abc import Iterator

from bench import cuda_trials
from bench.figure import Figure


def measure() -> Iterator[Figure]:
    yield from cuda_trials.faults(cuda_trials.on_the_double, trials=5)
