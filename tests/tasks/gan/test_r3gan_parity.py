"""R3GAN against the outputs of its authors' implementation."""

import re

import jax
import numpy as np
import pytest
from flax import traverse_util

import jaxgan
from jaxgan.tasks.gan.critic import with_squared_gradient_norms
from jaxgan.tasks.gan.fakes import Examples
from jaxgan.tasks.gan.task import GanTask
from jaxgan.tasks.player import Player
from tests import runs
from tests.tasks.gan.golden import FOLDER, gradient_error, loss, parameter_counts

GOLDEN = dict(np.load(FOLDER / "r3gan_small.npz"))
IN_A_BLOCK = {
    "LinearLayer1": ("expand", "kernel"),
    "LinearLayer2": ("kernel",),
    "LinearLayer3": ("contract", "kernel"),
    "NonLinearity1": ("bias1",),
    "NonLinearity2": ("bias2",),
}
OUTER = {"Embedding": "embed", "Aggregation": "b32_to_image", "Extraction": "b32_from_image"}


def our_path(name, player):
    if outer := OUTER.get(name.partition("Layer.")[0]):
        return outer, "kernel"
    stage, layer, part = re.match(r"MainLayers\.(\d)\.Layers\.(\d)\.(\w+)", name).groups()
    side, block = (
        (4 << int(stage), int(layer) - 1) if player == "generator" else (32 >> int(stage), layer)
    )
    if part in IN_A_BLOCK:
        return f"b{side}_{block}", *IN_A_BLOCK[part]
    return (
        ("basis",)
        if part == "Basis"
        else ("dense" if side == 4 else f"b{side}_transition", "kernel")
    )


def tree(kind, player):
    found, prefix = {}, f"{kind}/{player}/"
    for name in (name for name in GOLDEN if name.startswith(prefix)):
        path, array = our_path(name.removeprefix(prefix), player), GOLDEN[name].squeeze()
        axes = {3: (1, 2, 0), 4: (2, 3, 1, 0)}.get(array.ndim)
        found[path] = array.transpose(axes)
    return traverse_util.unflatten_dict(found)


@pytest.mark.parametrize("form", ["literal", "products"])
def test_images_logits_penalties_losses_and_gradients(form):
    settings = {"data.image_size": 32, "batch_size": 4, "model.z_dim": 8, "folding": form}
    settings |= {"model.options": {"channel_base": 256, "channel_max": 16, "group_width": 4}}
    config = jaxgan.load_config("r3gan.py", settings | {"augment.kinds": (), "penalty.r1": 0.5})
    config.burn_in.images = 0  # Its first penalties are ten times these.
    task = GanTask(config, {"class_names": list("abc"), "channels": 3}, runs.first_devices(1))
    step, labels = task.builder.step(lazy="critic"), GOLDEN["in/labels"]
    real = Examples(GOLDEN["in/real"], labels)

    def generate(params):
        return Examples(task.generator.apply({"params": params}, GOLDEN["in/z"], labels), labels)

    @jax.jit
    def compute(generator, critic):
        state = {"critic": Player(critic, {})}

        def judge(images):
            return [task.critic.apply({"params": critic}, images, labels)] * 2

        fake = generate(generator)
        found = {"fake": fake.images}
        for side, name, images in (("real", "r1", real.images), ("fake", "r2", fake.images)):
            found[f"logits/{side}"], found[name] = with_squared_gradient_norms(judge, images)
        found["loss/critic"], of_critic = jax.value_and_grad(
            lambda params: loss(step, "critic", state, real, fake, params).value
        )(critic)
        found["loss/generator"], of_generator = jax.value_and_grad(
            lambda params: loss(step, "generator", state, real, generate(params)).value
        )(generator)
        return found, {"generator": of_generator, "critic": of_critic}

    found, gradients = compute(tree("weights", "generator"), tree("weights", "critic"))
    np.testing.assert_allclose(found["fake"], GOLDEN["fake"], atol=1e-5, rtol=0)
    for name in ("logits/real", "logits/fake", "loss/critic", "loss/generator"):
        np.testing.assert_allclose(found[name], GOLDEN[name], atol=2e-6, rtol=0, err_msg=name)
    for name in ("r1", "r2"):
        np.testing.assert_allclose(found[name], GOLDEN[name], rtol=2e-5, err_msg=name)
    for player, ours in gradients.items():
        assert gradient_error(ours, tree("gradient", player)) < 1e-4, player


def test_the_parameter_counts_for_cifar_10():
    assert parameter_counts("r3gan.py", {"data.image_size": 32}, 10) == (20_781_952, 21_280_512)
