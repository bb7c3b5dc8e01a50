"""Keeps a model's working memory between training steps on a CPU.

XLA allocates an update's temporaries anew on every call. glibc hands so large a block back to the
kernel, which then has to fault each page in again. Only the main thread's arena can keep one.
Making all threads share that arena would do too, but XLA's compiler threads then queue for it.
The memory that is kept is in huge pages, which spare the CPU most of its address look-ups.
"""

import ctypes
import os
import platform

import jax
import psutil

from jaxgan.training.cluster import tpu_machine

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # From glibc's malloc.h.
_MADV_HUGEPAGE = 14  # From Linux's mman.h.
# glibc then keeps what a checkpoint frees too, so this is off for a model that fills the machine.
_LARGEST_SHARE_OF_MEMORY = 1 / 8

_on_main_thread = False


def tune_for_cpu() -> None:
    """Makes a CPU run updates on the main thread, whose memory training can then keep.

    It changes the whole process. Call it before JAX first looks for devices.
    """
    global _on_main_thread
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if not tuned and platform.libc_ver()[0] == "glibc" and not _has_accelerator():
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        _on_main_thread = True


def keep_freed_blocks(temporary_bytes: int) -> None:
    """Tells glibc to keep freed memory, if `tune_for_cpu` took effect."""
    most = _LARGEST_SHARE_OF_MEMORY * psutil.virtual_memory().total
    if _on_main_thread and temporary_bytes <= most:
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)  # What the compiler has freed will not be needed again.
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, -1)  # Never trim the heap.
        _advise_huge_pages(libc, 2 * temporary_bytes)


def _advise_huge_pages(libc: ctypes.CDLL, size: int) -> None:
    """Grows the heap by a block that asks for huge pages. No page is taken until it is used."""
    libc.valloc.restype = ctypes.c_void_p
    block = ctypes.c_void_p(libc.valloc(ctypes.c_size_t(size)))
    libc.madvise(block, ctypes.c_size_t(size), _MADV_HUGEPAGE)
    libc.free(block)


def _has_accelerator() -> bool:
    return tpu_machine.has_tpu() or os.path.exists("/dev/nvidiactl")
