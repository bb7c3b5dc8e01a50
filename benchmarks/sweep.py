"""The seconds that each of three 6-step runs takes, when they differ only in a rate.

python benchmarks/sweep.py
"""

import os
import tempfile
import time

import jaxgan

with tempfile.TemporaryDirectory() as folder:
    os.environ["JAXGAN_CACHE"] = f"{folder}/cache"  # So that the first run compiles.
    for rate in (1e-3, 5e-4, 2e-4):
        config = jaxgan.load_config("sagan.py:quick", {"steps": 6, "optimizer.critic_lr": rate})
        began = time.perf_counter()
        jaxgan.train(config, f"{folder}/{rate}", "train", quiet=True)
        print(f"Rate {rate:g}: {time.perf_counter() - began:.1f} s", flush=True)
