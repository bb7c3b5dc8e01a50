"""A LiteRT export computes what its model does, with LiteRT's own operations."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf

import jaxgan
from jaxgan.registry import GANS
from tests import runs
from tests.exports.conftest import GENERATORS
from tests.exports.seeded import write_seeded_run
from tests.extending.conftest import registries_as_they_were  # noqa: F401

pytestmark = [pytest.mark.lengthy, pytest.mark.usefixtures("one_device")]

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*tf.lite.Interpreter is deprecated")


def run_rows(folder, **inputs):
    runtime = tf.lite.Interpreter(model_path=str(folder / "model.tflite"))
    operations = {each["op_name"] for each in runtime._get_ops_details()}
    assert [name for name in operations if name.startswith(("Flex", "STABLEHLO", "CUSTOM"))] == []
    run = runtime.get_signature_runner()
    rows = [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)]
    return np.concatenate([run(**{k: v[None] for k, v in row.items()})["output"] for row in rows])


def test_every_built_in_generator_has_a_case():
    blocks = {runs.tiny_gan(settings).model.blocks for settings, _ in GENERATORS.values()}
    assert blocks == set(GANS.built_in)


@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_agrees_with_generate(litert_export, name):
    folder, model = litert_export(name)
    z = model.noise([0, 1, 1, 2])
    labels = np.int32([0, 0, 1, 2] if model.class_names else [0, 0, 0, 0])
    wanted = model.generate(z, labels)
    assert np.abs(wanted[0] - wanted[1]).max() > 0.02
    assert np.abs(wanted[1] - wanted[2]).max() > 0.02 or not model.class_names
    found = run_rows(folder, z=z, labels=labels)
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-3, strict=True)


def test_stored_noise_is_not_repeated_for_each_channel(litert_export):
    folder, model = litert_export("stylegan2")
    runtime = tf.lite.Interpreter(model_path=str(folder / "model.tflite"))
    computed = {index for each in runtime._get_ops_details() for index in each["outputs"]}
    constants = [each for each in runtime.get_tensor_details() if each["index"] not in computed]
    largest = max(np.prod(each["shape"]) for each in constants)
    assert largest == max(array.size for array in jax.tree.leaves(model.weights))


def test_an_export_opens_as_a_model_and_keeps_its_program(litert_export, capsys):
    folder, model = litert_export("residual")
    assert jaxgan.load(folder).class_names == model.class_names
    assert runs.run_command("export", folder, "--out", folder / "model.tflite") == 2
    assert "is a part of the run, export or pack" in capsys.readouterr().err


def test_a_classifier_agrees_with_predict(tmp_path):
    settings = {"data.image_size": 32, "data.num_classes": 4, "batch_size": 8}
    run = write_seeded_run(tmp_path / "run", jaxgan.load_config("classifier.py:quick", settings))
    folder = jaxgan.export(run, tmp_path / "phone", "litert")
    images = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
    wanted = jaxgan.load(run, devices=runs.first_devices(1)).predict(images)
    assert np.ptp(wanted, axis=0).max() > 1e-3
    np.testing.assert_allclose(run_rows(folder, images=images), wanted, rtol=0, atol=1e-5)
    assert not (folder / "index.html").exists()


def test_a_language_model_is_refused(tmp_path, capsys):
    run = write_seeded_run(tmp_path / "run", runs.tiny_lstm("gone.txt"))
    assert runs.run_command("export", run, "--format=tflite", "--out", tmp_path / "out") == 2
    assert "'ids' has the shape [batch, time]" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def own_run(folder, finish):
    """A run of a user's generator, whose last step is `finish(module, images)`."""

    class Generator(nn.Module):
        @nn.compact
        def __call__(self, z, labels, train):
            return finish(
                self, nn.DenseGeneral((32, 32, 3))(z) + nn.Embed(2, 1)(labels)[:, None, None]
            )

    class Critic(nn.Module):
        @nn.compact
        def __call__(self, images, labels, train):
            return nn.Dense(1)(images.mean(axis=(1, 2)))[:, 0]

    jaxgan.register_gan("own")(lambda spec: (Generator(), Critic()))
    return write_seeded_run(folder, runs.tiny_gan({"model.blocks": "own", "data.num_classes": 2}))


def test_a_generator_that_draws_noise_keeps_its_draw(tmp_path):
    run = own_run(tmp_path / "run", lambda module, x: nn.Dropout(0.5, deterministic=False)(x))
    folder = jaxgan.export(run, tmp_path / "web", "litert")
    model = jaxgan.load(run, devices=runs.first_devices(1))
    z, labels = model.noise(range(2)), np.int32([1, 0])
    found = run_rows(folder, z=z, labels=labels)
    np.testing.assert_allclose(found, model.generate(z, labels), rtol=0, atol=1e-3)


def test_an_operation_that_litert_lacks_is_refused(tmp_path, capsys):
    run = own_run(tmp_path / "run", lambda module, x: jnp.sort(x, axis=1))
    assert runs.run_command("export", run, "--format=litert", "--out", tmp_path / "out") == 2
    message = capsys.readouterr().err
    assert "LiteRT cannot run this model" in message and "sort" in message.lower()
    assert not (tmp_path / "out").exists()
