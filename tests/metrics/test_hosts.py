"""Scoring in two processes of two devices each. Run as a module, this file is one of them."""

import json
import os
import pathlib
import shutil
import socket
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import pytest

from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import open_source
from jaxgan.devices import Devices
from jaxgan.metrics.generative.measure import Encoder
from jaxgan.metrics.generative.networks import Network
from jaxgan.metrics.generative.scorer import Scorer
from jaxgan.settings import scoring
from tests.metrics import seeded


def one_layer(settings, devices):
    """In place of a ResNet, which each process would take long to compile."""

    def apply(kernel, images):
        features = images.reshape(len(images), -1) / 255 @ kernel
        return {"features": features, "logits": features}

    kernel = np.random.default_rng(0).standard_normal((8 * 8 * 3, 4), np.float32)
    return Network("layer", "", "layer_", 8, Encoder(apply, kernel, devices))


def scores(real, devices):
    settings = scoring.defaults()
    settings.batch_size = 8
    with mock.patch("jaxgan.metrics.generative.scorer.load_network", one_layer):
        scorer = Scorer(settings, open_source(real), Preprocess(8, 3), devices)
    samples = np.float32(seeded.images(16, 8, seed=1)) / 127.5 - 1
    return scorer.score(map(devices.scatter, np.split(samples, 2)), 13).scalars


def test_two_hosts_agree_with_one_although_only_one_has_the_cache(tmp_path, cache):
    real = str(tmp_path / "real.npz")
    np.savez(real, images=seeded.images(19, 8))  # The last batch has nothing for the second host.
    expected = scores(real, Devices.of(jax.devices()[:1]))
    shutil.copytree(cache.parent, tmp_path / "cache0")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    hosts = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.metrics.test_hosts", address, host, real],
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
    address, host, real = sys.argv[1:]
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(host),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    json.dump(scores(real, Devices.of()), sys.stdout)
