"""Hands free memory back. Left alone, each allocator holds on to the most it ever needed."""

import ctypes
import os
import platform
import threading
import time
from functools import cache

import pyarrow as pa

from propensity_core.settings import MEGABYTE

_MALLOC_OPTIONS = {
    # Batches come and go on new threads, and glibc would give each thread a heap of its own.
    -8: 1,  # M_ARENA_MAX
    # A batch reuses the last one's pages, which is quicker than asking the system for them again.
    -1: 32 * MEGABYTE,  # M_TRIM_THRESHOLD
    -3: 16 * MEGABYTE,  # M_MMAP_THRESHOLD
}
_TRIM_SECONDS = 2


def release_free_pages() -> None:
    """Between two stages of a job, so that the second does not come on top of the first."""
    pa.default_memory_pool().release_unused()
    if libc := _glibc():
        libc.malloc_trim(0)


@cache
def keep_level() -> None:
    """Share one heap among all threads and Arrow, and hand back its free pages now and then."""
    if (libc := _glibc()) is None or "MALLOC_ARENA_MAX" in os.environ:
        return
    for parameter, value in _MALLOC_OPTIONS.items():
        libc.mallopt(parameter, value)
    pa.set_memory_pool(pa.system_memory_pool())

    def trim() -> None:
        while True:
            time.sleep(_TRIM_SECONDS)
            libc.malloc_trim(0)

    threading.Thread(target=trim, name="memory", daemon=True).start()


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
