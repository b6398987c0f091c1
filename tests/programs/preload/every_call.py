"""Calls each function that standard input lists, with zeros, and prints what each returns.

A line is a symbol, or else the name, version and flags to give cuGetProcAddress.
"""

import ctypes
import sys

ARGUMENTS = 12
Function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * ARGUMENTS)


class Place(ctypes.Structure):
    _fields_ = [("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3)]


def address(function):
    return ctypes.cast(function, ctypes.c_void_p)


def look_up(way, words):
    if len(words) == 1:
        return address((ctypes.CDLL(None) if way == "linked" else driver)[words[0]])
    found = ctypes.c_void_p()
    arguments = [words[0].encode(), ctypes.byref(found), int(words[1]), int(words[2])]
    getter = driver.cuGetProcAddress if way == "old" else driver.cuGetProcAddress_v2
    assert getter(*arguments, None) == 0
    return found


driver = ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
for line in sys.stdin:
    function, place = look_up(sys.argv[1], line.split()), Place()
    ctypes.CDLL(None).dladdr(function, ctypes.byref(place))
    result = Function(function.value)(*[0] * ARGUMENTS) if function else "none"
    print(result, b"libgputurn" in (place.file or b""))
