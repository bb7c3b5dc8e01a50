"""The upscalers against the outputs of BasicSR and Real-ESRGAN."""

import re

import jax
import numpy as np
import optax
import pytest
import safetensors.numpy

import jaxgan
from jaxgan.pretrained import torch_file
from jaxgan.pretrained.translator_weights import to_variables
from jaxgan.tasks.translation.fakes import FORWARD, by_direction, of_direction
from jaxgan.tasks.upscaling import filters
from jaxgan.tasks.upscaling.task import UpscalingTask
from jaxgan.training.program import Program
from jaxgan.training.workdir import arrays
from tests import runs

GOLDEN = runs.ROOT / "tests/golden/translation"


def task_of(settings):
    config = jaxgan.load_config("upscale.py", {"perceptual.weight": 0.0} | settings)
    return UpscalingTask(config, {"input_channels": 3, "channels": 3}, runs.first_devices(1))


def tensors_of(name):
    content = (GOLDEN / f"{name}.pth").read_bytes()
    return torch_file.read_state_dict(content, name, "params_ema", "params")


def imported(file, folder):
    assert runs.run_command("import-torch", file, "--out", folder) == 0
    return jaxgan.load(folder, devices=runs.first_devices(1))


@pytest.mark.parametrize("name", ["rrdb_x4", "rrdb_x2", "compact_x4"])
def test_an_imported_upscaler_gives_the_originals_picture(name, tmp_path):
    model, golden = imported(GOLDEN / f"{name}.pth", tmp_path), np.load(GOLDEN / f"{name}.npz")
    picture, wanted = (golden[key].reshape(golden[key].shape[-3:]) for key in ("input", "output"))
    found = jax.jit(model.signature().apply)(model.weights, picture[None])[0]
    np.testing.assert_allclose((found + 1) / 2, wanted, atol=5e-5)
    assert abs(model.translate([picture])[0] - 255 * wanted).max() < 0.51


@pytest.mark.parametrize(
    "names",
    [
        [
            "conv_first",
            r"RRDB_trunk.\1.RDB\2.\3",
            "trunk_conv",
            "upconv1",
            "upconv2",
            "HRconv",
            "conv_last",
        ],
        [
            "model.0",
            r"model.1.sub.\1.RDB\2.\3.0",
            "model.1.sub.2",
            "model.3",
            "model.6",
            "model.8",
            "model.10",
        ],
    ],
)
def test_esrgans_own_layouts_give_the_same_model(names, tmp_path):
    layers = ["conv_first", r"body\.(\d)\.rdb(\d)\.(conv\d)", "conv_body", "conv_up1", "conv_up2"]
    tensors = tensors_of("rrdb_x4")
    for new, old in zip([*layers, "conv_hr", "conv_last"], names, strict=True):
        tensors = {re.sub(f"^{new}", old, key): each.copy() for key, each in tensors.items()}
    safetensors.numpy.save_file(tensors, tmp_path / "old.safetensors")
    found = imported(tmp_path / "old.safetensors", tmp_path / "old").weights
    wanted = imported(GOLDEN / "rrdb_x4.pth", tmp_path / "new").weights
    assert jax.tree.all(jax.tree.map(np.array_equal, found, wanted))


@pytest.mark.parametrize("name", ["rrdb_x2", "compact_x4", "pix2pix_G", "cyclegan_G"])
def test_a_torch_export_has_the_originals_tensors(name, tmp_path):
    imported(GOLDEN / f"{name}.pth", tmp_path / "model")
    jaxgan.export(tmp_path / "model", tmp_path / "out", "torch")
    found, wanted = (
        safetensors.numpy.load_file(tmp_path / "out/model.safetensors"),
        tensors_of(name),
    )
    assert {k: x.shape for k, x in found.items()} == {k: x.shape for k, x in wanted.items()}
    for key in (key for key in wanted if key.endswith(("weight", "bias"))):
        np.testing.assert_array_equal(found[key], wanted[key], key)


def test_a_file_that_lacks_a_block_is_refused(tmp_path, capsys):
    tensors = {
        k: x.copy() for k, x in tensors_of("rrdb_x4").items() if k != "body.0.rdb2.conv3.bias"
    }
    safetensors.numpy.save_file(tensors, file := tmp_path / "cut.safetensors")
    assert runs.run_command("import-torch", file, "--out", tmp_path / "out") == 2
    assert "its blocks differ in rdb2.conv3.bias" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_step_of_real_esrgan():
    golden = np.load(GOLDEN / "realesrgan_step.npz")
    settings = {"batch_size": 2, "data.image_height": 40, "data.image_width": 56}
    settings |= {
        "model.width": 8,
        "model.critic_width": 4,
        "model.options": {"blocks": 1, "growth": 4},
    }
    settings |= {"pretrain.steps": 0, "data.source": "small", "data.target": "large"}
    # With no momentum, Adam's `mu` is the gradient. The rate leaves the weights where they are.
    settings |= {"optimizer.beta1": 0.0, "optimizer.critic_lr": 1e-20, "folding": "literal"}
    task = task_of(settings)

    def stored(kind, player):
        prefix, shapes = (
            f"{kind}/{'G' if player == 'generator' else 'D'}/",
            task.state_shapes[player],
        )
        tensors = {
            key.removeprefix(prefix).removesuffix("_orig"): golden[key]
            for key in golden
            if key.startswith(prefix) and not key.endswith(("_u", "_v"))
        }
        if player == "critic":
            return to_variables(task.builder.critic, {"params": shapes.params}, tensors, "")
        shapes = of_direction(shapes.variables, FORWARD)
        return by_direction({FORWARD: to_variables(task.builder.generator, shapes, tensors, "")})

    weights = {player: stored("weights", player) for player in ("generator", "critic")}
    vectors = {
        name: {
            "u": golden[f"weights/D/{name}.weight_v"]
            .reshape(len(each["kernel"][0, 0]), -1)
            .T.ravel()
        }
        for name, each in weights["critic"]["params"].items()
        if "bias" not in each
    }
    weights["critic"]["stats"] = {"spectral": vectors}
    zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), arrays.flatten(task.state_shapes))
    program = Program(task)
    state = program.place(zeros | arrays.flatten(weights))
    batch = {"input": golden["in/small"], "target": golden["in/target"]}
    pair = jax.jit(task.builder.fakes)(state, batch, jax.random.key(0))
    np.testing.assert_allclose((pair.fake.images + 1) / 2, golden["out/fake"], atol=5e-4)
    np.testing.assert_allclose((pair.target + 1) / 2, golden["out/sharpened"], atol=5e-4)
    for side, found in jax.jit(lambda s: task.builder.step().critic.judge(s, pair).logits)(
        state
    ).items():
        np.testing.assert_allclose(
            found, golden[f"logits/D/{side}"].reshape(found.shape), atol=2e-4
        )
    state, metrics = program.step(state, [task.devices.put(batch)], 1)
    found = metrics["loss/critic"], metrics["loss/generator"], metrics["loss/generator_pixels"] / 2
    wanted = [float(golden[f"loss/{name}"]) for name in ("D", "G_GAN", "G_L1")]
    assert list(map(float, found)) == pytest.approx(wanted, rel=3e-5)
    for player, bound in {"generator": 3e-2, "critic": 2e-3}.items():
        wanted = arrays.flatten(stored("gradient", player)["params"])
        found = arrays.flatten(optax.tree.get(state[player].optimizer_state, "mu"))
        floor = 1e-3 * optax.tree.norm(wanted)
        for name in wanted:
            error = np.linalg.norm(found[name] - wanted[name])
            assert error < bound * (np.linalg.norm(wanted[name]) + floor), (player, name)


@pytest.mark.parametrize(
    ("networks", "options", "count"),
    [
        ("rrdb", {}, 16_697_987),
        ("compact", {}, 1_213_296),
        ("compact", {"convolutions": 16}, 621_424),
    ],
)
def test_the_parameter_counts(networks, options, count):
    shapes = task_of({"model.networks": networks, "model.options": options}).state_shapes
    assert sum(each.size for each in jax.tree.leaves(shapes["generator"].params)) == count


def test_the_bicubic_reduction_is_matlabs():
    golden = np.load(GOLDEN / "picture_metrics.npz")
    picture = golden["in/reference"].reshape(96, 128, 3) / np.float32(255)
    found = filters.bicubic(picture, 24, 32)
    np.testing.assert_allclose(found, golden["out/reduced"].reshape(found.shape), atol=1e-4)
