"""Seven CUDA jobs of known size on a 256 MiB double, against their best packing run natively."""

from collections.abc import Iterator

from cuda_double import CONTEXT, PUPPET, Cards
from harness import Instance
from opencl import MIB

from bench.figure import Figure
from bench.packing import Packing

BEST = ((144, 96), (144, 96), (74, 74, 74))


def measure() -> Iterator[Figure]:
    with Instance() as instance:
        cards = Cards(instance, 256 * MIB)
        cards.allow_eviction()
        packing = Packing(
            instance, PUPPET, BEST, CONTEXT // MIB, lambda: int(cards.usage().refusals)
        )
        yield from packing.measure()
