"""Numba as a puppet that knows `alloc NAME MIB`, `touch NAME` and `verify NAME`.

Its argument is a file with the kernels' PTX, which Numba's own driver layer loads and launches.
"""

import ctypes
import sys
from pathlib import Path

import numpy
from numba import cuda
from numba.cuda.cudadrv import driver

add_ramp = cuda.current_context().create_module_ptx(Path(sys.argv[1]).read_text())
add_ramp = add_ramp.get_function("add_ramp")
arrays, expected = {}, {}

for line in sys.stdin:
    verb, name, *size = line.split()
    try:
        if verb == "alloc":
            expected[name] = numpy.arange(int(size[0]) << 18, dtype=numpy.uint32)[::-1].copy()
            arrays[name] = cuda.to_device(expected[name])
        elif verb == "touch":
            words = arrays[name]
            wide = map(ctypes.c_uint64, (words.device_ctypes_pointer.value, 0, words.size))
            arguments = [*wide, ctypes.c_uint32(7), ctypes.c_uint32(0xFFFFFFFF)]
            driver.launch_kernel(add_ramp.handle, 64, 1, 1, 64, 1, 1, 0, 0, arguments)
            cuda.synchronize()
            expected[name] += numpy.arange(7, 7 + words.size, dtype=numpy.uint32)
        wrong = (arrays[name].copy_to_host() != expected[name]).sum() if verb == "verify" else ""
        print(f"ok {wrong}".strip(), flush=True)
    except driver.CudaAPIError as error:
        print("error", error.code, flush=True)
