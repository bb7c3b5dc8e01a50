"""A CPU trainer reuses the pages of its temporaries."""

import platform
import subprocess
import sys

import pytest

from tests.runs import ROOT

SECOND_USE = """
import resource, sys, threading
from jaxgan.cli import allocator, commands
allocator._has_accelerator = lambda: sys.argv[1] == "accelerator"
allocator.keep_freed_memory()
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    worker = threading.Thread(target=lambda: b"x" * 2**28)
    worker.start()
    worker.join()
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_a_large_block_is_faulted_in_only_once_unless_there_is_an_accelerator():
    kept, returned = (
        int(subprocess.check_output([sys.executable, "-c", SECOND_USE, machine], cwd=ROOT))
        for machine in ("cpu", "accelerator")
    )
    assert kept < returned / 4
