"""A CPU trainer reuses the pages of its temporaries."""

import platform
import subprocess
import sys

import pytest

from tests.runs import ROOT

SECOND_USE = """
import resource, sys, threading
from jaxgan.cli import commands
from jaxgan.training import allocator
allocator._has_accelerator = lambda: sys.argv[1] == "accelerator"
allocator.use_one_arena()
allocator.keep_freed_blocks(int(sys.argv[2]))
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    worker = threading.Thread(target=lambda: b"x" * 2**28)
    worker.start()
    worker.join()
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_only_a_small_models_block_is_kept_and_only_on_a_cpu():
    def faults(machine, size):
        command = [sys.executable, "-c", SECOND_USE, machine, str(size)]
        return int(subprocess.check_output(command, cwd=ROOT))

    assert 4 * faults("cpu", 2**28) < min(faults("cpu", 2**30), faults("accelerator", 2**28))
