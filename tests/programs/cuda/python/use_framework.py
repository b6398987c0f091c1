"""PyTorch, CuPy or JAX as a puppet, for a real card. Its argument is torch, cupy or jax.

total            the bytes that the framework believes the card to have
alloc NAME MIB   an array with known contents; out of memory is "error 2"
verify NAME      the number of wrong words
checksum         multiplies matrices exactly, in a captured graph too, and sums up the result
steps N          the nanoseconds for N small operations
"""

import os
import sys
import time

SIDE = 512


class Torch:
    def __init__(self):
        import torch

        self.xp, self.place = torch, {"device": "cuda"}
        self.total = lambda: torch.cuda.get_device_properties(0).total_memory

    def replay(self, function, matrix):
        graph = self.xp.cuda.CUDAGraph()
        with self.xp.cuda.graph(graph):
            result = function(matrix)
        graph.replay()
        self.xp.cuda.synchronize()
        return result.clone()


class CuPy:
    def __init__(self):
        import cupy

        self.xp, self.place = cupy, {}
        self.total = lambda: cupy.cuda.runtime.memGetInfo()[1]

    def replay(self, function, matrix):
        """CuPy lets no cuBLAS call be captured."""
        result = function(matrix)
        self.xp.add(result, 0, out=result)
        self.xp.cuda.Device().synchronize()
        with self.xp.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            self.xp.add(result, 1, out=result)
            stream.end_capture().launch(stream)
            stream.synchronize()
        return result


class Jax:
    def __init__(self):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        os.environ["JAX_PLATFORMS"] = "cuda"
        import jax

        self.xp, self.place = jax.numpy, {}
        self.total = lambda: jax.devices()[0].memory_stats()["bytes_limit"]
        self.replay = lambda function, matrix: jax.jit(function)(matrix)


framework = {"torch": Torch, "cupy": CuPy, "jax": Jax}[sys.argv[1]]()
xp = framework.xp
arrays = {}


def ramp(count, kind):
    return xp.arange(count, dtype=kind, **framework.place)


def square(matrix):
    """Small whole numbers, so that no order of summing and no reduced precision changes it."""
    return (matrix @ matrix + matrix) % 7


def alloc(name, mebibytes):
    arrays[name] = ramp(int(mebibytes) << 18, xp.int32)
    int(arrays[name][1])


def verify(name):
    words = arrays[name]
    return int((words[::1021] != ramp(len(words[::1021]), xp.int32) * 1021).sum())


def checksum():
    matrix = ramp(SIDE * SIDE, xp.float32).reshape(SIDE, SIDE) % 11
    for _ in range(50):
        matrix = square(matrix)
    return int(framework.replay(square, matrix).sum())


def steps(count):
    words = ramp(64, xp.int32)
    began = time.perf_counter_ns()
    for _ in range(int(count)):
        words = words + 1
    int(words[0])
    return time.perf_counter_ns() - began


COMMANDS = {each.__name__: each for each in (alloc, verify, checksum, steps)}
COMMANDS["total"] = framework.total

for line in sys.stdin:
    verb, *arguments = line.split()
    try:
        answer = COMMANDS[verb](*arguments)
        print("ok" if answer is None else f"ok {answer}", flush=True)
    except (RuntimeError, MemoryError, ValueError) as error:
        text = f"{type(error).__name__} {error}".lower()
        if not any(sign in text for sign in ("outofmemory", "out of memory", "resource_exhausted")):
            raise
        print("error 2", flush=True)
