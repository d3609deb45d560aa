"""Reads the counts of an emulator that a library in this process holds."""

import ctypes


class Counts(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_int64) for name in ("waits", "launches", "multiply_adds")
    ]


def counts_in(library):
    return Counts.in_dll(ctypes.CDLL(str(library)), "_ZN9emulation6countsE")


def counted(counts, name, action):
    """Of a second call, as the first may trace and check the kernels."""
    action()
    before = getattr(counts, name)
    action()
    return getattr(counts, name) - before
