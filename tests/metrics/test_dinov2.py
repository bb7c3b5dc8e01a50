"""The golden features are those of transformers' Dinov2Model: see tests/golden/make_dinov2.py."""

import json
import os
import pathlib

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from ml_collections import ConfigDict

from jaxgan.errors import UserError
from jaxgan.metrics.generative.networks import load_network
from jaxgan.settings import scoring
from tests import runs
from tests.golden.seeded_weights import seeded_images, seeded_tensors
from tests.metrics import seeded

GOLDEN = np.load(pathlib.Path(__file__).parents[1] / "golden/dinov2.npz")
TENSORS = seeded_tensors(json.loads(str(GOLDEN["shapes"])))


def saved(tensors, folder):
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return str(folder)


def features(weights, side, images):
    changes = {"features": "dinov2", "weights": weights, "dinov2_size": side}
    network = load_network(ConfigDict({**scoring.defaults(), **changes}), runs.first_devices(1))
    return np.asarray(network.encoder(images)["features"])


@pytest.mark.parametrize("side", [42, 112])
def test_seeded_weights_give_the_publishers_features(side, tmp_path):
    found = features(saved(TENSORS, tmp_path), side, seeded_images())
    np.testing.assert_allclose(found, GOLDEN[f"seeded_{side}"], rtol=0, atol=2e-5)


@pytest.mark.parametrize("side", [112, 224])
@pytest.mark.parametrize("name", ["small", "base", "large"])
def test_real_weights_give_the_publishers_features(name, side):
    cache = os.environ.get("JAXGAN_TEST_WEIGHTS")
    model = f"facebook/dinov2-{name}"
    path = cache and huggingface_hub.try_to_load_from_cache(model, "model.safetensors", cache)
    if not path:
        pytest.skip(f"needs {model} in the Hugging Face cache that JAXGAN_TEST_WEIGHTS names")
    found = features(path, side, seeded_images())
    np.testing.assert_allclose(found, GOLDEN[f"{name}_{side}"], rtol=0, atol=1e-4)


def test_a_grey_image_has_the_features_of_its_copy_in_three_channels(tmp_path):
    weights, grey = saved(TENSORS, tmp_path), seeded_images()[..., :1]
    expected = features(weights, 28, grey.repeat(3, axis=3))
    np.testing.assert_allclose(features(weights, 28, grey), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"embeddings.register_tokens": np.zeros((1, 4, 128))}, "also has embeddings.register"),
        ({"encoder.layer.1.mlp.fc1.bias": None}, "lacks encoder.layer.1.mlp.fc1.bias"),
        ({"embeddings.position_embeddings": None}, "lacks embeddings.position_embeddings"),
        ({"embeddings.position_embeddings": np.zeros((1, 27, 128))}, "wrong shape"),
        ({"embeddings.position_embeddings": np.zeros((1, 26, 96))}, "its width, 96"),
    ],
)
def test_other_networks_are_refused(changes, message, tmp_path):
    tensors = {key: x for key, x in (TENSORS | changes).items() if x is not None}
    with pytest.raises(UserError, match=f"{message}.*facebook/dinov2-small"):
        features(saved(tensors, tmp_path), 28, seeded_images())


def test_the_command_tells_darkened_images_from_clean_ones(tmp_path, capsys):
    real, others = seeded.images(48, 8), seeded.images(48, 8, seed=1)
    for name, images in {"real": real, "clean": others, "dark": others // 4}.items():
        np.savez(tmp_path / name, images=images)
    flags = ["--source", tmp_path / "real.npz", "--features", "dinov2", "--json"]
    flags += ["--weights", saved(TENSORS, tmp_path), "--image_size", 8]
    flags += ["--config.eval.dinov2_size=28", "--config.eval.batch_size=48"]
    scores = {}
    for name in ("clean", "dark"):
        assert runs.run_command("evaluate", tmp_path / f"{name}.npz", *flags) == 0
        scores[name] = json.loads(capsys.readouterr().out)
    clean, dark = scores["clean"], scores["dark"]
    assert clean["eval/network_input_size"] == 28
    assert clean["eval/dinov2_fid"] < dark["eval/dinov2_fid"] / 2
    assert clean["eval/dinov2_recall"] > dark["eval/dinov2_recall"]
    assert clean["eval/dinov2_precision"] > 0.5
