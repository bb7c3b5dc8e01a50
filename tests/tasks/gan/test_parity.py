"""The model and its updates against TF-GAN's own outputs."""

import jax
import numpy as np
import pytest

import jaxgan
from jaxgan.imports import tfgan
from jaxgan.tasks.gan.fakes import Examples, FromNoise
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.program import Program
from tests import runs
from tests.tasks.gan import golden
from tests.tasks.gan.golden import INPUTS, OUTPUTS

REAL = Examples(INPUTS["real_images"] * np.float32(2 / 255) - 1, INPUTS["real_labels"])


@pytest.fixture(scope="module")
def checkpoint():
    return tfgan.read_variables(str(golden.FOLDER / "sagan_small_ckpt"))


@pytest.fixture(scope="module")
def found(checkpoint):
    task = golden.task({})
    step, state = task.builder.step(), golden.state(task, checkpoint)

    @jax.jit
    def compute(generator, critic):
        def generator_loss(params):
            variables = generator.replace(params=params).variables
            inputs = INPUTS["z"], INPUTS["fake_labels"]
            images, stats = task.generator.apply(
                variables, *inputs, train=True, mutable=list(generator.stats)
            )
            fake = Examples(images, INPUTS["fake_labels"])
            return golden.loss(step, "generator", state, REAL, fake).value, (fake, stats)

        def critic_loss(params):
            found = golden.loss(step, "critic", state, REAL, fake, params)
            return found.value, found

        (g_loss, (fake, stats)), g = jax.value_and_grad(generator_loss, has_aux=True)(
            generator.params
        )
        (d_loss, aux), d = jax.value_and_grad(critic_loss, has_aux=True)(critic.params)
        both = jax.tree.map(lambda a, b: jax.numpy.concatenate([a, b]), REAL, fake)
        logits = task.critic.apply(critic.variables, *both)[:, None]
        return {
            "fake_train": fake.images,
            "logits_real": logits[:4],
            "logits_fake": logits[4:],
            "d_loss": d_loss,
            "g_loss": g_loss,
            "gradients": {"generator": {"params": g}, "critic": {"params": d}},
            "stats": {"generator": {"stats": stats}, "critic": {"stats": aux.stats["critic"]}},
        }

    return compute(state["generator"], state["critic"])


@pytest.mark.parametrize(
    ("name", "tolerance"),
    {
        "fake_train": 3e-4,
        "logits_real": 5e-5,
        "logits_fake": 5e-5,
        "d_loss": 5e-5,
        "g_loss": 5e-5,
    }.items(),
)
def test_outputs(found, name, tolerance):
    np.testing.assert_allclose(found[name], OUTPUTS[name], rtol=0, atol=tolerance)


def test_spectral_vectors_and_moving_statistics(found):
    wanted = golden.read("_out", "state/")
    errors = golden.errors(found["stats"], wanted)
    assert errors.keys() == wanted.keys()
    assert max(abs(error).max() for error in errors.values()) < 5e-6


@pytest.mark.parametrize(
    ("player", "count", "tolerance"), [("critic", 42, 2e-3), ("generator", 61, 3e-2)]
)
def test_gradients(found, player, count, tolerance):
    wanted = golden.read("_grads", "grad/")
    errors = golden.errors({player: found["gradients"][player]}, wanted)
    norms = {name: np.linalg.norm(wanted[name]) for name in errors}
    floor = 1e-3 * np.linalg.norm(list(norms.values()))
    assert len(errors) == count
    assert max(np.linalg.norm(errors[n]) / (norms[n] + floor) for n in errors) < tolerance


class RecordedNoise(FromNoise):
    def draw(self, batch, key):
        real, _, _, key = super().draw(batch, key)
        return real, batch["z"], batch["fake_label"], key


def test_a_whole_step_from_the_checkpoint(checkpoint):
    # TensorFlow adds epsilon before correcting Adam's bias, and optax after.
    task = golden.task({"batch_size": 2, "optimizer.epsilon": 1e-8 / (1 - 0.999**101) ** 0.5})
    task.builder.fakes = RecordedNoise(**vars(task.builder.fakes))
    state = golden.state(task, checkpoint | golden.read("_step", "start/"))
    names = {"image": "real_images", "label": "real_labels", "z": "z", "fake_label": "fake_labels"}
    halves = [{k: INPUTS[v][rows] for k, v in names.items()} for rows in (slice(2), slice(2, 4))]
    for update, batch in zip(task.schedule(), halves, strict=True):
        state, metrics = jax.jit(update.apply)(state, batch, jax.random.key(0))

    wanted = golden.read("_step", "after/")
    errors = golden.errors({name: state[name] for name in ("generator", "critic")}, wanted)
    assert {name for name in wanted.keys() - errors.keys() if "_power" not in name} == set()
    assert max(abs(error).max() for error in errors.values()) < 1e-5
    assert metrics["updates/generator"] == state["critic"].update_count == 101


def sizes(name, overrides=None, classes=1000, channels=3):
    config = jaxgan.load_config(name, overrides)
    facts = {"class_names": list(map(str, range(classes))), "channels": channels}
    return GanTask(config, facts, runs.first_devices(1))


def count(tree):
    return sum(array.size for array in jax.tree.leaves(tree))


def test_the_default_has_the_originals_parameters():
    state = sizes("sagan.py").state_shapes
    generator, critic = state["generator"], state["critic"]
    assert (count(generator.params), count(critic.params)) == (42_078_852, 39_463_618)
    assert (count(generator.stats["spectral"]), count(critic.stats["spectral"])) == (48_896, 48_414)


def test_biggan_has_the_papers_parameters():
    state = sizes("biggan.py").state_shapes
    millions = [round(count(state[name].params) / 1e6, 1) for name in ("generator", "critic")]
    assert millions == [70.4, 88.0]
    assert round(sum(count(state[name].params) for name in ("generator", "critic")) / 1e6) == 158


@pytest.mark.parametrize(("size", "classes", "channels"), [(64, 0, 3), (256, 7, 1), (512, 0, 1)])
def test_other_sizes_trace_with_or_without_classes_and_colour(size, classes, channels):
    overrides = {
        "data.image_size": size,
        "batch_size": 2,
        "reuse_fakes": True,
        "folding": "dilated",
    }
    task = sizes("sagan.py", overrides, classes, channels)
    inputs = np.zeros((2, 128), np.float32), np.zeros(2, np.int32)
    images = jax.eval_shape(task.generator.apply, task.state_shapes["average"].variables, *inputs)
    assert images.shape == (2, size, size, channels)
    assert ("projection" in task.state_shapes["critic"].params) == bool(classes)
    assert Program(task).flops_per_step > 0
