"""The port against torch-fidelity's network, with seeded weights in place of the real ones."""

import functools
import hashlib
import http.server
import pathlib
import re
import threading

import jax
import numpy as np
import pytest

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.io import download
from jaxgan.metrics.generative.feature_scores import FeatureScores
from jaxgan.metrics.generative.networks import load_network
from jaxgan.models.vision.inception import resize_like_tf1
from jaxgan.pretrained import inception_weights
from jaxgan.settings import scoring
from tests.metrics import seeded
from tests.pretrained import torch_writer

GOLDEN = dict(np.load(pathlib.Path(__file__).parents[1] / "golden/inception.npz"))


def load(weights):
    settings = scoring.defaults()
    settings.weights = str(weights)
    return load_network(settings, Devices.of(jax.devices()[:1]))


@pytest.fixture(scope="module")
def tensors():
    pairs = zip(GOLDEN["names"], GOLDEN["shapes"], strict=True)
    return seeded.inception_tensors(
        {name.decode(): tuple(shape[shape > 0]) for name, shape in pairs}
    )


@pytest.fixture(scope="module")
def weights_file(tensors, tmp_path_factory):
    path = tmp_path_factory.mktemp("inception") / "weights.pth"
    path.write_bytes(torch_writer.state_dict(tensors))
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def network(weights_file):
    return load(weights_file)


@pytest.mark.parametrize("size", [128, 512])
def test_resizing_is_torch_fidelitys(size):
    resized = np.asarray(resize_like_tf1(seeded.images(1, size).astype(np.float32), 299))
    np.testing.assert_allclose(resized[0, :, [0, 150, 298]], GOLDEN[f"resized_{size}"], atol=1e-3)


def test_features_and_logits_are_torch_fidelitys(network):
    outputs = network.encoder(network.encoder.devices.scatter(seeded.images(2, 32)))
    for name in ("features", "logits"):
        # The yardstick is how much two images differ, so that ignoring the input cannot pass.
        between_images = np.abs(GOLDEN[name][0] - GOLDEN[name][1]).max()
        np.testing.assert_allclose(outputs[name], GOLDEN[name], rtol=0, atol=2e-4 * between_images)


def test_grey_images_are_taken_and_every_product_has_the_highest_precision(network):
    encoder = network.encoder
    lowered = encoder.jitted.lower(encoder.variables, seeded.images(2, 28, channels=1))
    products = re.findall(r"stablehlo\.(?:convolution|dot_general).*", lowered.as_text())
    assert len(products) == 94 + 2 + 1  # Convolutions, resizing and logits.
    assert all(line.count("HIGHEST") == 2 for line in products)
    assert lowered.out_info["features"].shape == (2, 2048)


def score_names(network):
    measure = FeatureScores(network, kept_samples=10, seed=0)
    rows = np.random.default_rng(0).random((6, 4), np.float32)
    summary = measure.summarise([{"features": rows, "logits": rows}], len(rows))
    return set(measure.against(summary)(summary))


def test_only_the_canonical_hash_earns_the_plain_names(weights_file, monkeypatch, caplog):
    sha256 = hashlib.sha256(weights_file.read_bytes()).hexdigest()
    names = {
        "fid",
        "incscore",
        "real_incscore",
        "kid",
        "precision",
        "recall",
        "density",
        "coverage",
    }
    other = load(weights_file)
    assert other.sha256 == sha256
    assert score_names(other) == {f"eval/inception_{sha256[:8]}_{name}" for name in names}
    assert "not the file behind published FIDs" in caplog.text

    monkeypatch.setattr(inception_weights, "CANONICAL_SHA256", sha256)
    assert score_names(load(weights_file)) == {f"eval/{name}" for name in names}


def test_a_default_download_with_another_hash_is_refused(tmp_path, monkeypatch):
    (tmp_path / "served.pth").write_bytes(b"something else")
    monkeypatch.setattr(download, "RETRIES", 0)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served.pth"
        monkeypatch.setattr(inception_weights, "URL", url)
        with pytest.raises(UserError, match=r"(?s)expected 6726825d.*eval\.weights.*--mode=train"):
            load("")


@pytest.mark.parametrize(
    ("tensor", "fault"),
    [
        ({}, "lacks .*running_mean"),
        (
            {"Conv2d_1a_3x3.bn.running_mean": np.ones(5, np.float32)},
            r"mean has the wrong shape, \(5,\)",
        ),
        ({"Conv2d_1a_3x3.bn.running_mean": np.full(32, np.nan, np.float32)}, "mean .* holds NaN"),
    ],
)
def test_wrong_weights_are_refused_by_name(tensor, fault, tmp_path):
    (tmp_path / "other.pth").write_bytes(torch_writer.state_dict(tensor))
    with pytest.raises(UserError, match=fault):
        load(tmp_path / "other.pth")


def test_a_folder_or_a_huge_file_is_refused_unread(tmp_path):
    with pytest.raises(UserError, match="There is no file"):
        load(tmp_path)
    with (tmp_path / "huge.pth").open("wb") as file:
        file.truncate(2**32)
    with pytest.raises(UserError, match="over 2 GiB"):
        load(tmp_path / "huge.pth")
