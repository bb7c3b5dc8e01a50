"""Scoring in two processes of two devices each. Run as a module, this file is one of them."""

import json
import os
import pathlib
import shutil
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

from jaxgan.data.decoding import Preprocess
from jaxgan.data.sources import open_source
from jaxgan.devices import Devices
from jaxgan.metrics.scorer import Scorer
from jaxgan.settings import scoring
from tests.metrics import seeded


def scores(real, weights, devices):
    settings = scoring.defaults()
    settings.update(features="resnet18", weights=weights, resnet_size=32, batch_size=8)
    scorer = Scorer(settings, open_source(real), Preprocess(8, 3), devices)
    samples = np.float32(seeded.images(16, 8, seed=1)) / 127.5 - 1
    return scorer.score(map(devices.scatter, np.split(samples, 2)), 13).scalars


def test_two_hosts_agree_with_one_although_only_one_has_the_cache(resnet_weights, tmp_path, cache):
    real = str(tmp_path / "real.npz")
    np.savez(real, images=seeded.images(19, 8))  # The last batch has nothing for the second host.
    expected = scores(real, resnet_weights, Devices.of(jax.devices()[:1]))
    shutil.copytree(cache.parent, tmp_path / "cache0")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    hosts = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.metrics.test_hosts", address, host, real, resnet_weights],
            cwd=pathlib.Path(__file__).parents[2],
            env=os.environ
            | {"JAX_NUM_CPU_DEVICES": "2", "JAXGAN_CACHE": str(tmp_path / f"cache{host}")},
            stdout=subprocess.PIPE,
        )
        for host in "01"
    ]
    try:
        outputs = [host.communicate(timeout=300)[0] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert [host.returncode for host in hosts] == [0, 0]
    first, second = (json.loads(output.splitlines()[-1]) for output in outputs)
    assert first == second == pytest.approx(expected, rel=1e-4)


if __name__ == "__main__":
    address, host, real, weights = sys.argv[1:]
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(host),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    json.dump(scores(real, weights, Devices.of()), sys.stdout)
