"""A chain of matrix products by CLBlast. Prints a digest, and whether NumPy agrees."""

import ctypes
import hashlib
from ctypes import byref, c_float, c_size_t, c_void_p

import numpy
import pyopencl
import pyopencl.array

SIDE = 128
PRODUCTS = 20
ROW_MAJOR, NO_TRANSPOSE = 101, 111

clblast = ctypes.CDLL("libclblast.so.1")
queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))


def matrix(array):
    return c_void_p(array.data.int_ptr), c_size_t(0), c_size_t(SIDE)


def multiply(left, right):
    product = pyopencl.array.zeros_like(left)
    shape = (ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, *[c_size_t(SIDE)] * 3)
    operands = (c_float(1), *matrix(left), *matrix(right), c_float(0), *matrix(product))
    status = clblast.CLBlastSgemm(*shape, *operands, byref(c_void_p(queue.int_ptr)), None)
    assert status == 0, status
    return product


host = numpy.random.default_rng(1).random((SIDE, SIDE), dtype=numpy.float32) * 2 / SIDE
power = factor = pyopencl.array.to_device(queue, host)
for _ in range(PRODUCTS):
    power = multiply(power, factor)
print(hashlib.sha256(power.get().tobytes()).hexdigest())
print("agrees", numpy.allclose(power.get(), numpy.linalg.matrix_power(host, PRODUCTS + 1), 1e-3))
