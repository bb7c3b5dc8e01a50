import functools
import os

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from jaxgan.models.vision.backbones import backbone, normalize
from jaxgan.pretrained.timm_weights import load_timm
from jaxgan.registry import BACKBONE_WEIGHTS
from tests.golden.seeded_weights import seeded_images
from tests.pretrained.timm_files import golden, timm_tensors

WITH_GOLDENS = ["resnet18", "resnet50", "densenet121", "densenet201", "convnext_tiny", "vgg16"]


@functools.cache
def compiled(name, train=False, dtype=jnp.float32):
    def features_and_statistics(variables, images):
        network = backbone(name, dtype)
        return network.apply(variables, normalize(images), train, mutable=["batch_stats"])

    # Optimising hundreds of layers takes far longer than running them once.
    return jax.jit(features_and_statistics, compiler_options={"xla_backend_optimization_level": 0})


def seeded(name, folder):
    safetensors.numpy.save_file(timm_tensors(name), folder / "model.safetensors")
    return load_timm(name, str(folder))


def assert_close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("name", WITH_GOLDENS)
def test_seeded_weights_give_timms_outputs(name, tmp_path):
    weights = seeded(name, tmp_path)
    features, _ = compiled(name)(weights.variables, seeded_images())
    assert_close(features, golden(name)["features"])
    assert_close(features @ weights.head["kernel"] + weights.head["bias"], golden(name)["logits"])
    # The outputs hang on the image by far more than the tolerance.
    assert np.abs(features[0] - features[1]).max() > 5e-3 * np.abs(features).max()


# With seeded statistics, EfficientNet's image fades out, so only training mode can show a fault.
@pytest.mark.parametrize("name", ["resnet18", "efficientnet_b0", "efficientnet_b5"])
def test_training_mode_gives_timms_outputs(name, tmp_path):
    features, _ = compiled(name, train=True)(seeded(name, tmp_path).variables, seeded_images())
    assert_close(features, golden(name)["training_features"], 1e-3)
    assert np.abs(features[0] - features[1]).max() > 0.05 * np.abs(features).max()


def test_the_wide_layers_are_products_on_a_cpu_and_convolutions_on_a_tpu(tmp_path):
    traced = compiled("resnet18").trace(seeded("resnet18", tmp_path).variables, seeded_images())
    programs = (traced.lower(lowering_platforms=(each,)).as_text() for each in ("cpu", "tpu"))
    assert [text.count("stablehlo.convolution") for text in programs] == [17, 20]


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_real_weights_give_timms_outputs(name):
    cache = os.environ.get("JAXGAN_TEST_WEIGHTS")
    if not cache:
        pytest.skip("needs timm's weights; JAXGAN_TEST_WEIGHTS names a Hugging Face cache of them")
    path = huggingface_hub.hf_hub_download(
        BACKBONE_WEIGHTS[name], "model.safetensors", cache_dir=cache, local_files_only=True
    )
    weights = load_timm(name, path)
    features, _ = compiled(name)(weights.variables, seeded_images())
    logits = features @ weights.head["kernel"] + weights.head["bias"]
    assert_close(logits, golden(name)["real_logits"])


def test_bfloat16_keeps_features_and_statistics_in_float32(tmp_path):
    variables = seeded("resnet18", tmp_path).variables
    outputs = compiled("resnet18", True, jnp.bfloat16)(variables, seeded_images())
    assert {leaf.dtype for leaf in jax.tree.leaves(outputs)} == {np.dtype(np.float32)}
    expected = golden("resnet18")["training_features"]
    assert 1e-4 < np.abs(outputs[0] - expected).mean() / expected.mean() < 0.05


def test_grey_counts_as_three_equal_channels():
    grey = seeded_images()[..., :1]
    np.testing.assert_array_equal(normalize(grey), normalize(grey.repeat(3, axis=-1)))
