"""pix2pix and CycleGAN against the outputs of their authors' PyTorch code."""

import jax
import numpy as np
import optax
import pytest

import jaxgan
from jaxgan.metrics import fidelity
from jaxgan.pretrained.translator_weights import to_variables
from jaxgan.tasks.translation.fakes import BACKWARD, FORWARD, as_floats, by_direction, of_direction
from jaxgan.tasks.translation.task import TranslationTask
from jaxgan.training.program import Program
from jaxgan.training.workdir import arrays
from tests import runs

GOLDEN = runs.ROOT / "tests/golden/translation"
COLOUR = {"input_channels": 3, "channels": 3}


def task_of(recipe, settings=None):
    return TranslationTask(jaxgan.load_config(recipe, settings), COLOUR, runs.first_devices(1))


def one_step(recipe, options, names, form):
    """At the golden weights: its metrics and its pictures. The gradients are checked here."""
    golden = np.load(GOLDEN / f"{recipe}_step.npz")
    height, width = golden["in/a"].shape[1:3]
    settings = {"batch_size": 2, "data.image_height": height, "data.image_width": width}
    settings |= {"model.width": 4, "model.options": options, "folding": form}
    # With no momentum, Adam's `mu` is the gradient. The rate leaves the weights where they are.
    settings |= {
        "optimizer.beta1": 0.0,
        "optimizer.generator_lr": 1e-20,
        "optimizer.critic_lr": 1e-20,
    }
    task = task_of(f"{recipe}.py", settings)

    def stored(kind, player):
        def of(name, network, shapes):
            prefix = f"{kind}/{name}/"
            tensors = {k.removeprefix(prefix): golden[k] for k in golden if k.startswith(prefix)}
            return to_variables(network, {"params": shapes["params"]}, tensors, name)

        shapes = task.state_shapes[player].variables
        if player != "generator":
            return of(names[player], task.builder.critic, shapes)
        ways = task.builder.generators.items()
        return by_direction({w: of(names[w], net, of_direction(shapes, w)) for w, net in ways})

    players = [name for name, player in task.state_shapes.items() if player.optimizer_state]
    weights = {player: stored("weights", player) for player in players}
    zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), arrays.flatten(task.state_shapes))
    program = Program(task)
    state = program.place(zeros | arrays.flatten(weights))
    batch = {"input": golden["in/a"], "target": golden["in/b"]}
    pair = jax.jit(task.builder.fakes)(state, batch, jax.random.key(0))
    np.testing.assert_allclose(pair.fake.images, golden["out/fake_b"], atol=5e-4)
    logits = jax.jit(lambda s: task.builder.step().critic.judge(s, pair).logits)(state)
    for side, found in logits.items():
        wanted = golden[f"logits/{names['critic']}/{side}"]
        np.testing.assert_allclose(found, wanted.reshape(found.shape), atol=2e-4)
    state, metrics = program.step(state, [task.devices.put(batch)], 1)
    for player in players:
        wanted = arrays.flatten(stored("gradient", player)["params"])
        found = arrays.flatten(optax.tree.get(state[player].optimizer_state, "mu"))
        floor, bound = 1e-3 * optax.tree.norm(wanted), 3e-2 if player == "generator" else 2e-3
        for name in wanted:
            error = np.linalg.norm(found[name] - wanted[name])
            assert error < bound * (np.linalg.norm(wanted[name]) + floor), (player, name)
    return golden, {name: float(value) for name, value in metrics.items()}


@pytest.mark.parametrize("form", ["products", "transposed"])
def test_a_step_of_pix2pix(form):
    options = {"levels": 6, "norm": "batch", "dropout": 0.0}
    golden, metrics = one_step("pix2pix", options, {FORWARD: "G", "critic": "D"}, form)
    found = (
        metrics["loss/critic"],
        metrics["loss/generator"],
        100 * metrics["loss/generator_pixels"],
    )
    assert found == pytest.approx(
        [float(golden[f"loss/{k}"]) for k in ("D", "G_GAN", "G_L1")], rel=3e-5
    )


def test_a_step_of_cyclegan():
    names = {FORWARD: "G_A", BACKWARD: "G_B", "critic": "D_A", "backward_critic": "D_B"}
    golden, metrics = one_step("cyclegan", {"blocks": 6}, names, "products")
    found = {"G_A": metrics["loss/generator"], "G_B": metrics["loss/backward_generator"]}
    found |= {"D_A": metrics["loss/critic"], "D_B": metrics["loss/backward_critic"]}
    for letter, way in {"A": FORWARD, "B": BACKWARD}.items():
        found[f"cycle_{letter}"] = 10 * metrics[f"loss/{way}_cycle"]
        found[f"idt_{letter}"] = 5 * metrics[f"loss/{way}_identity"]
    assert found == pytest.approx({key: float(golden[f"loss/{key}"]) for key in found}, rel=3e-5)


@pytest.mark.parametrize("name", ["pix2pix_G", "cyclegan_G"])
def test_an_imported_generator_gives_the_originals_picture(name, tmp_path):
    assert (
        runs.run_command("import-torch", GOLDEN / f"{name}.pth", "--out", tmp_path / "model") == 0
    )
    model, golden = (
        jaxgan.load(tmp_path / "model", devices=runs.first_devices(1)),
        np.load(GOLDEN / f"{name}.npz"),
    )
    picture, wanted = (golden[key].reshape(golden[key].shape[-3:]) for key in ("input", "output"))
    found = jax.jit(model.signature().apply)(model.weights, picture[None])[0]
    np.testing.assert_allclose(found, wanted, atol=5e-5)
    assert abs(as_floats(model.translate([picture])[0]) - wanted).max() < 1.02 / 255


def test_the_parameter_counts():
    def count(tree):
        return sum(array.size for array in jax.tree.leaves(tree))

    paired, cycle = (task_of(name).state_shapes for name in ("pix2pix.py", "cyclegan.py"))
    assert count(paired["generator"].params) == 54_413_955
    assert count(cycle["generator"].params[BACKWARD]) == 11_378_179
    assert count(cycle["critic"].params) == 2_764_737


def test_psnr_and_ssim():
    golden = np.load(GOLDEN / "picture_metrics.npz")
    weights = np.array([65.481, 128.553, 24.966]) / 255
    first, second = (
        (16 + golden[f"in/{name}"] @ weights).reshape(1, 96, 128, 1)[:, 4:-4, 4:-4]
        for name in ("distorted", "reference")
    )
    found = fidelity.psnr(first, second)[0], fidelity.ssim(first, second)[0]
    assert found == pytest.approx((float(golden["out/psnr"]), float(golden["out/ssim"])), abs=1e-4)
