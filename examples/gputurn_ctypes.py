"""libgputurn from Python, as two context managers. Copy this file, or run it to see them used.

    gputurn run python3 gputurn_ctypes.py
"""

import contextlib
import ctypes
import enum
from collections.abc import Iterator
from typing import Optional

_lib = ctypes.CDLL("libgputurn.so.0")
_lib.gputurn_error.restype = ctypes.c_char_p
_lib.gputurn_scope_begin.argtypes = [ctypes.c_int, ctypes.c_char_p]
_lib.gputurn_reserve.argtypes = [
    ctypes.c_char_p,
    ctypes.c_char_p,
    ctypes.c_uint64,
    ctypes.c_char_p,
    ctypes.c_int64,
    ctypes.POINTER(ctypes.c_void_p),
]
_lib.gputurn_reservation_device.argtypes = [ctypes.c_void_p]
_lib.gputurn_reservation_device.restype = ctypes.c_char_p
_lib.gputurn_release.argtypes = [ctypes.c_void_p]
_lib.gputurn_release.restype = None

_ERRORS = {1: ValueError, 2: MemoryError, 3: TimeoutError}


class Priority(enum.IntEnum):
    INHERIT = 0
    LOW = 1
    NORMAL = 2
    HIGH = 3
    URGENT = 4


def _check(status: int) -> None:
    if status != 0:
        raise _ERRORS.get(status, RuntimeError)(_lib.gputurn_error().decode(errors="replace"))


def _text(text: Optional[str]) -> Optional[bytes]:
    return None if text is None else text.encode()


@contextlib.contextmanager
def scope(priority: Priority = Priority.INHERIT, label: Optional[str] = None) -> Iterator[None]:
    """Ranks and names the GPU work that this thread queues meanwhile."""
    _check(_lib.gputurn_scope_begin(priority, _text(label)))
    try:
        yield
    finally:
        _lib.gputurn_scope_end()


@contextlib.contextmanager
def reserve(
    name: Optional[str] = None,
    class_name: Optional[str] = None,
    gpu_memory: int = 0,
    device: Optional[str] = None,
    timeout: Optional[float] = None,
) -> Iterator[str]:
    """Waits for room, for `timeout` seconds at most, and gives the id of the device."""
    milliseconds = -1 if timeout is None else max(round(timeout * 1000), 0)
    held = ctypes.c_void_p()
    _check(
        _lib.gputurn_reserve(
            _text(name), _text(class_name), gpu_memory, _text(device), milliseconds, held
        )
    )
    try:
        yield _lib.gputurn_reservation_device(held).decode()
    finally:
        _lib.gputurn_release(held)


def main() -> None:
    import numpy
    import pyopencl
    import pyopencl.array

    queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
    with scope(Priority.URGENT, "block 7"), reserve(class_name="prove", gpu_memory=64 << 20):
        numbers = pyopencl.array.to_device(queue, numpy.arange(1000, dtype=numpy.int32))
        print("sum", numbers.get().sum())


if __name__ == "__main__":
    main()
