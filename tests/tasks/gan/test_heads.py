"""Heads on a frozen ResNet, added to several kinds of GAN."""

import functools
import shutil

import jax
import numpy as np
import optax
import pytest
import safetensors.numpy

import jaxgan
from jaxgan.models.vision import backbones, feature_maps
from jaxgan.pretrained.timm_weights import load_timm
from jaxgan.tasks.gan.task import GanTask
from jaxgan.tasks.gan.terms.energy import energy
from jaxgan.training.program import Program
from jaxgan.training.workdir.stored import starting_weights
from tests import runs
from tests.pretrained.timm_files import timm_tensors
from tests.tasks.gan.golden import gradient_error
from tests.tasks.gan.test_run import write_photos

pytestmark = pytest.mark.lengthy

SMALL = {"steps": 4, "batch_size": 4, "model.width": 2, "model.z_dim": 8, "heads.width": 4}
SMALL |= {"data.image_size": 16, "eval.features": "none", "folding": "literal", "log_every": 1}
SMALL |= {"checkpoint_every": 2, "average.standing_batches": 1}
FACTS = {"class_names": ["a", "b"], "channels": 3}
KERNEL = "heads.stats.frozen.params.stages_0.conv1.kernel"


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "resnet.safetensors"
    safetensors.numpy.save_file(timm_tensors("resnet18"), path)
    return path


@pytest.fixture(scope="module")
def configure(weights, tmp_path_factory):
    photos = write_photos(tmp_path_factory.mktemp("photos"), "ab")
    paths = {"data.source": str(photos), "heads.weights": str(weights)}

    def configure(changes=(), name="few_images.py:64"):
        return jaxgan.load_config(name, SMALL | paths | dict(changes))

    return configure


@pytest.fixture(scope="module")
def workdir(configure, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    jaxgan.train(configure(), folder, devices=runs.first_devices(1))
    return folder


def task_of(config, facts=FACTS, devices=1):
    return GanTask(config, facts, runs.first_devices(devices))


def one_step(task):
    """The state and the metrics after the first step, on a seeded batch."""
    rng, rows = np.random.default_rng(0), task.config.batch_size
    images = rng.integers(0, 256, (rows, *task.image_shape), np.uint8)
    batch = task.devices.put({"image": images, "label": np.arange(rows, dtype=np.int32) % 2})
    program = Program(task)
    state, metrics = program.step(program.initial_state(starting_weights(task)), [batch], 1)
    return state, {name: value.item() for name, value in metrics.items()}


def test_the_heads_learn_and_the_network_stays_as_it_was_loaded(workdir, weights):
    early, late = (runs.saved_state(workdir, step) for step in (2, 4))
    name = "heads.params.head1.mix.kernel"
    assert not np.array_equal(early[name], late[name])
    loaded = timm_tensors("resnet18")["conv1.weight"].transpose(2, 3, 1, 0)
    np.testing.assert_array_equal(late[KERNEL], loaded)
    assert runs.logged(workdir, "updates/heads") == {1: 1, 2: 2, 3: 3, 4: 4}


def test_a_resume_needs_no_weights_and_equals_an_unbroken_run(workdir, configure, tmp_path):
    shutil.copytree(workdir, tmp_path / "run")
    shutil.rmtree(tmp_path / "run/checkpoints/4")
    config = configure({"heads.weights": str(tmp_path / "gone.safetensors")})
    jaxgan.train(config, tmp_path / "run", devices=runs.first_devices(1))
    runs.assert_identical(runs.saved_state(tmp_path / "run"), runs.saved_state(workdir))


def test_a_resume_refuses_another_network_for_the_heads(workdir, configure, tmp_path):
    tensors = safetensors.numpy.load_file(configure().heads.weights)
    for name, scale in (("same", 1), ("other", 2)):
        changed = tensors | {"conv1.weight": scale * tensors["conv1.weight"]}
        safetensors.numpy.save_file(changed, tmp_path / f"{name}.safetensors")
    run, one = shutil.copytree(workdir, tmp_path / "run"), runs.first_devices(1)
    jaxgan.train(configure({"heads.weights": tmp_path / "same.safetensors"}), run, devices=one)
    with pytest.raises(jaxgan.UserError, match="holds another network"):
        jaxgan.train(configure({"heads.weights": tmp_path / "other.safetensors"}), run, devices=one)


def test_a_grown_model_with_other_classes_gets_the_network_and_the_old_axes(workdir, configure):
    config = configure({"warm_start": str(workdir), "data.image_size": 32})
    given = starting_weights(task_of(config, FACTS | {"class_names": ["b", "c", "d"]}))
    before = runs.saved_state(workdir)
    for name in (KERNEL, "encoder.params.axes"):
        np.testing.assert_array_equal(given[name], before[name])
    layouts = given["generator.params.layouts"]
    np.testing.assert_array_equal(layouts[0], before["average.params.layouts"][1])


def test_a_warm_start_may_drop_the_heads(workdir, configure):
    changes = {"warm_start": str(workdir), "heads.backbone": "", "reconstruction.features": 0.0}
    given = starting_weights(task_of(configure(changes)))
    assert {name.partition(".")[0] for name in given} == {
        "generator",
        "average",
        "critic",
        "encoder",
    }


def test_stylegan2_takes_heads_in_parts_of_a_batch_of_portraits_with_alpha(configure):
    changes = {"heads.backbone": "resnet18", "model.width": 1, "accumulate": 2, "batch_size": 8}
    changes |= {"data.image_height": 16, "data.image_width": 12, "augment.kinds": ()}
    changes |= {"penalty.r1": 0.0, "penalty.path": 0.0, "heads.weight": 1000.0}
    _, metrics = one_step(task_of(configure(changes, "stylegan2.py"), FACTS | {"channels": 4}))
    assert metrics["updates/heads"] == metrics["updates/generator"] == 1
    assert metrics["gradient_norm/heads"] > 0
    assert np.isfinite(list(metrics.values())).all()


@pytest.fixture(scope="module")
def grey_step(configure):
    @functools.cache
    def step(devices=1, **changes):
        config = configure({"batch_size": 16} | changes)
        state, metrics = one_step(task_of(config, FACTS | {"channels": 1}, devices))
        # With beta1 of zero, Adam's mu is the gradient.
        moments = {
            name: each.optimizer_state[0].mu for name, each in state.items() if each.optimizer_state
        }
        return jax.device_get(moments), {k: v for k, v in metrics.items() if k.startswith("loss")}

    return step


def test_eight_devices_and_a_tpus_form_change_no_gradient_on_grey_images(grey_step):
    (found, losses), (wanted, wanted_losses) = grey_step(8, folding="dilated"), grey_step()
    assert losses == pytest.approx(wanted_losses, rel=1e-3, abs=1e-5)
    assert wanted.keys() == {"generator", "critic", "heads"}
    for player in wanted:
        assert gradient_error(found[player], wanted[player]) < 0.02, player


def test_bfloat16_gives_nearly_the_same_losses_and_gradient_norms(grey_step):
    found, losses = grey_step(8, folding="dilated", precision="bfloat16")
    wanted, wanted_losses = grey_step(8, folding="dilated")
    assert losses == pytest.approx(wanted_losses, rel=0.05, abs=0.02)
    for player in wanted:
        norms = [optax.tree.norm(each[player]).item() for each in (found, wanted)]
        assert norms[0] == pytest.approx(norms[1], rel=0.1), player


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"heads.backbone": "dinov2_small"}, "config.heads.backbone"),
        ({"heads.backbone": ""}, "there are no heads"),
        ({"model.shared_embedding": 4}, "Modulated blocks already see the class"),
        ({"optimizer.weight_decay": -1.0}, "config.optimizer.weight_decay"),
        ({"heads.weights": "missing.safetensors"}, "The setting is config.heads.weights"),
        ({"heads.backbone": "resnet50"}, "does not hold timm's resnet50"),
    ],
)
def test_a_mistake_is_named_before_a_workdir_is_made(configure, tmp_path, changes, message):
    with pytest.raises(jaxgan.UserError, match=message):
        jaxgan.train(configure(changes), tmp_path / "run", devices=runs.first_devices(1))
    assert not (tmp_path / "run").exists()


def test_the_maps_and_their_gradients_are_the_same_in_the_form_for_a_cpu(weights):
    variables = feature_maps.used_variables(load_timm("resnet18", str(weights)).variables, 3)
    images = backbones.normalize(np.random.default_rng(0).uniform(0, 255, (2, 64, 48, 3)))

    def maps_and_gradient(form):
        def run(images):
            maps = feature_maps.feature_maps("resnet18", variables, images, np.float32, form, 3)
            return sum(each.mean() for each in maps), maps

        return jax.tree.leaves(jax.jit(jax.grad(run, has_aux=True))(images))

    for found, wanted in zip(*map(maps_and_gradient, ("products", "literal")), strict=True):
        assert np.linalg.norm(found - wanted) < 0.01 * np.linalg.norm(wanted)


def test_descending_the_energy_makes_fakes_vary_as_their_class_does():
    rng, labels = np.random.default_rng(0), np.arange(256) % 2
    real = np.float32(3 * labels[:, None] + rng.normal(size=(1, 256, 4)))
    compared = (labels[:, None] == labels) & ~np.eye(256, dtype=bool)
    gradient = jax.jit(jax.grad(lambda fake, others: energy(fake, real, others, compared)))
    for spread in (0.05, 3):
        fake = np.float32(spread * rng.normal(size=real.shape))
        for _ in range(1000):
            fake -= 100 * np.asarray(gradient(fake, fake))
        for label in (0, 1):
            assert fake[0, labels == label].mean() == pytest.approx(3 * label, abs=0.35)
            assert fake[0, labels == label].std() == pytest.approx(1, abs=0.25)


def test_a_fake_whose_class_is_not_in_the_queue_is_left_alone():
    fake, real, others = np.random.default_rng(0).normal(size=(3, 2, 4, 4)).astype(np.float32)
    for first_row in (False, True):
        compared = np.zeros((4, 4), bool)
        compared[0] = first_row
        gradient = jax.grad(energy)(fake, real, others, compared)
        assert [bool(row.any()) for row in gradient[0]] == [first_row, False, False, False]


def test_the_queue_takes_each_batchs_rows_in_at_the_front(workdir):
    early, late = (runs.saved_state(workdir, step) for step in (2, 4))
    for name in (f"energy.stats.queue.{each}" for each in ("members", "real.map0", "fake.layout")):
        np.testing.assert_array_equal(late[name][:, 8:16], early[name][:, :8])
        assert [bool(row.any()) for row in late[name][0]] == [True] * 16 + [False] * 112
