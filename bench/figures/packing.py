"""Seven jobs of known size on a 1 GiB device, against their best packing run natively."""

from collections.abc import Iterator

from harness import Instance
from opencl import MIB, PUPPET, FiniteDriver

from bench.figure import Figure
from bench.packing import Packing

BEST = ((600, 400), (600, 400), (300, 300, 300))


def measure() -> Iterator[Figure]:
    with Instance() as instance:
        driver = FiniteDriver(instance, largest=1024 * MIB)
        instance.env.update(driver.env)
        yield from Packing(
            instance, PUPPET, BEST, 1, lambda: int(driver.usage().refusals)
        ).measure()
