"""PyOpenCL's arrays, reduction, scan and sort. Prints a digest of each result."""

import hashlib

import numpy
import pyopencl
import pyopencl.array
from pyopencl.algorithm import RadixSort
from pyopencl.scan import InclusiveScanKernel


def show(name, array):
    print(name, hashlib.sha256(array.get().tobytes()).hexdigest())


context = pyopencl.create_some_context(interactive=False)
queue = pyopencl.CommandQueue(context)
host = numpy.random.default_rng(1).integers(0, 1 << 16, 1 << 18, dtype=numpy.int32)
numbers = pyopencl.array.to_device(queue, host)

mixed = numbers
for step in range(100):
    mixed = mixed * 3 + step
show("arithmetic", mixed)
show("sum", pyopencl.array.sum(mixed))
show("scan", InclusiveScanKernel(context, numpy.int32, "a+b", neutral="0")(mixed))

sort = RadixSort(context, "int *keys", key_expr="keys[i]", sort_arg_names=["keys"])
(ordered,), _ = sort(numbers, key_bits=16)
show("sort", ordered)
print("sorted", numpy.array_equal(ordered.get(), numpy.sort(host)))
