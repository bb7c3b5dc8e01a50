"""A CPU trainer reuses the pages of its temporaries."""

import platform
import subprocess
import sys

import pytest

from tests.runs import ROOT

LATER_USE = """
import resource, sys
import jax, numpy as np
from jaxgan.training.cluster import allocator
allocator._has_accelerator = lambda: sys.argv[1] == "accelerator"
allocator.tune_for_cpu()
update = jax.jit(lambda x: (jax.lax.optimization_barrier(x @ x.T) @ x).sum())
x = np.ones((6000, 4), np.float32)
update(x).block_until_ready()
allocator.keep_freed_blocks(int(sys.argv[2]))
faults = []
for _ in range(8):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    update(x).block_until_ready()
    faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
print(min(faults))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_a_block_is_kept_only_on_a_cpu_with_memory_to_spare(monkeypatch):
    for name in ("LD_PRELOAD", "MALLOC_CONF"):  # They may name another allocator, and tune it.
        monkeypatch.delenv(name, raising=False)

    def faults(machine, size):
        command = [sys.executable, "-c", LATER_USE, machine, str(size)]
        return int(subprocess.check_output(command, cwd=ROOT))

    assert 4 * faults("cpu", 2**28) < min(faults("cpu", 2**50), faults("accelerator", 2**28))
