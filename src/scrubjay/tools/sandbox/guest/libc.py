"""Calls into the C library, for the system calls that Python lacks."""

import ctypes
import os
from functools import cache


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(name: str, *args: "int | bytes | ctypes.Array[ctypes.c_char] | None") -> int:
    result: int = getattr(_library(), name)(*(ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}({args[0]!r}): {os.strerror(ctypes.get_errno())}")
    return result
