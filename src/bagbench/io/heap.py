"""When glibc gives freed memory back to the system. With other C libraries this does nothing."""

import ctypes
import mmap
import platform
from pathlib import Path

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_GROWTH = 2**29  # bytes by which the process may grow before freed memory is given back

_settled: int | None = None  # the process's size one batch after that


def keep_freed_memory() -> None:
    """Have glibc reuse a step's arrays. New pages cost about as much as the arithmetic on them."""
    # Before version 2.35, glibc refuses a threshold above 32 MiB.
    if _GLIBC and any(_GLIBC.mallopt(_M_MMAP_THRESHOLD, size) for size in (2**27, 2**25)):
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**30)


def limit_growth() -> None:
    """Call this between batches, or a pass over large bags can take as much memory as all of them.

    A small result that is kept of each bag splits the space that the bag's features had. The next
    bag no longer fits there, and glibc does not give back such holes unless it is asked to.
    """
    global _settled
    if not _GLIBC:
        return
    if _settled is None:
        _settled = _resident_bytes()
    elif _resident_bytes() > _settled + _GROWTH:
        _GLIBC.malloc_trim(0)
        _settled = None


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
