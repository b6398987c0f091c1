"""Builds a graph that allocates 40 MiB and one that allocates nothing; prints how each launches."""

from ctypes import CDLL, byref, c_size_t, c_void_p

cu = CDLL("libcuda.so.1")
context, stream, word, large = c_void_p(), c_void_p(), c_void_p(), c_void_p()
assert cu.cuInit(0) == cu.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
assert cu.cuCtxSetCurrent(context) == cu.cuStreamCreate(byref(stream), 1) == 0
assert cu.cuMemAlloc_v2(byref(word), c_size_t(4)) == 0


def captured(work):
    graph, executable = c_void_p(), c_void_p()
    assert cu.cuStreamBeginCapture_v2(stream, 0) == work() == 0
    assert cu.cuStreamEndCapture(stream, byref(graph)) == 0
    assert cu.cuGraphInstantiateWithFlags(byref(executable), graph, c_size_t(0)) == 0
    return executable


greedy = captured(lambda: cu.cuMemAllocAsync(byref(large), c_size_t(40 << 20), stream))
modest = captured(lambda: cu.cuMemsetD32Async(word, 0, c_size_t(1), stream))
print(*(cu.cuGraphLaunch(graph, stream) for graph in (modest, greedy, greedy, modest)))
