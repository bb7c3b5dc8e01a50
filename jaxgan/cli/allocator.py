"""Keeps a CPU's working memory between training steps."""

import ctypes
import os
import platform

from jaxgan.training import tpu_machine

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Call this before any thread starts, as each is given its arena for good.

    XLA allocates an update's temporaries anew on every call. glibc hands so large a block back to
    the kernel, which then has to fault each page in again. Only its first arena can keep one.
    """
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if tuned or platform.libc_ver()[0] != "glibc" or _has_accelerator():
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_ARENA_MAX, 1)
    mallopt(_MMAP_MAX, 0)
    mallopt(_TRIM_THRESHOLD, -1)  # Never.


def _has_accelerator() -> bool:
    """Its host has many input threads, which would queue for a single arena."""
    return tpu_machine.has_tpu() or os.path.exists("/dev/nvidiactl")
