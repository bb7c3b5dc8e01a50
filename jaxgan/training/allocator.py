"""Keeps a small model's working memory between training steps on a CPU.

XLA allocates an update's temporaries anew on every call. glibc hands so large a block back to the
kernel, which then has to fault each page in again. Only its first arena can keep one.
"""

import ctypes
import os
import platform

from jaxgan.training import tpu_machine

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.
# Freed blocks are not always reused at once, so the heap grows to hold several of them.
_LARGEST_KEPT_BYTES = 2**28

_has_one_arena = False


def use_one_arena() -> None:
    """Call this before any thread starts, as each is given its arena for good."""
    global _has_one_arena
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if not tuned and platform.libc_ver()[0] == "glibc" and not _has_accelerator():
        _has_one_arena = bool(ctypes.CDLL(None).mallopt(_ARENA_MAX, 1))


def keep_freed_blocks(temporary_bytes: int) -> None:
    """Does nothing unless `use_one_arena` took effect."""
    if _has_one_arena and temporary_bytes <= _LARGEST_KEPT_BYTES:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, -1)  # Never.


def _has_accelerator() -> bool:
    """Its host has many input threads, which would queue for a single arena."""
    return tpu_machine.has_tpu() or os.path.exists("/dev/nvidiactl")
