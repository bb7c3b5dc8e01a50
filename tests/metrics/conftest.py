import itertools
import json
import pathlib

import numpy as np
import pytest
import safetensors.numpy

from jaxgan.data.sources import open_source
from tests.golden.seeded_weights import seeded_tensors


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """The folder of real statistics, which starts empty in every test."""
    monkeypatch.setenv("JAXGAN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/statistics"


@pytest.fixture
def source_of(tmp_path):
    numbers = itertools.count()

    def save_and_open(images):
        path = tmp_path / f"images{next(numbers)}.npz"
        np.savez(path, images=images)
        return open_source(str(path))

    return save_and_open


@pytest.fixture(scope="session")
def resnet_weights(tmp_path_factory):
    """Seeded weights for a ResNet-18, as timm saves them."""
    golden = np.load(pathlib.Path(__file__).parents[1] / "golden/timm_resnet18.npz")
    path = tmp_path_factory.mktemp("resnet18") / "model.safetensors"
    safetensors.numpy.save_file(seeded_tensors(json.loads(str(golden["shapes"]))), path)
    yield str(path)
    path.unlink()
