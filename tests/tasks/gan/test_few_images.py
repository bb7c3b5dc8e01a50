"""The quick recipe for few images, whose networks are the plain ones."""

import jax
import numpy as np
import pytest

import jaxgan
from jaxgan.models.gan.sagan import BatchDeviation
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.program import Program
from jaxgan.training.workdir.stored import starting_weights
from tests import runs

pytestmark = pytest.mark.lengthy

COLOURS = {"blue": (30, 30, 220), "red": (220, 30, 30)}
SMALL = {"model.width": 4, "model.z_dim": 8, "eval.features": "none"}


def config_for(source, **changes):
    overrides = SMALL | {"data.source": str(source)} | changes
    return jaxgan.load_config(f"{runs.ROOT}/configs/few_images.py:quick", overrides)


def write_swatches(path, colours):
    names = np.repeat(list(colours), 32)
    noise = np.random.default_rng(0).integers(-20, 20, (len(names), 32, 32, 3))
    images = np.array([colours[name] for name in names])[:, None, None] + noise
    np.savez(path, images=images.astype(np.uint8), labels=names)
    return path


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    config = config_for(write_swatches(folder / "swatches.npz", COLOURS), steps=250)
    jaxgan.train(config, folder / "run", devices=runs.first_devices(1))
    return folder / "run"


def test_it_learns_each_class_its_colour(workdir):
    model = jaxgan.load(workdir, devices=runs.first_devices(1))
    for name, colour in COLOURS.items():
        found = model.sample(16, classes=[name]).images.mean(axis=(0, 1, 2))
        np.testing.assert_allclose(found, colour, atol=50)


def test_its_exported_program_takes_any_batch(workdir, tmp_path):
    assert runs.run_command("export", workdir, "--format=stablehlo", "--out", tmp_path / "out") == 0
    exported = jax.export.deserialize(bytearray((tmp_path / "out/model.stablehlo").read_bytes()))
    model = jaxgan.load(workdir, devices=runs.first_devices(1))
    z, labels = model.noise(range(3)), np.array([0, 1, 1], np.int32)
    np.testing.assert_allclose(exported.call(z, labels), model.generate(z, labels), atol=1e-4)


def test_it_starts_warm_with_other_classes(workdir, tmp_path):
    source = write_swatches(tmp_path / "other.npz", {"grey": (99,) * 3, "red": (220, 30, 30)})
    config = config_for(source, warm_start=str(workdir))
    task = GanTask(config, GanTask.open_data(config).facts, runs.first_devices(1))
    before = runs.saved_state(workdir)["average.params.block2.norm.beta"]
    found = starting_weights(task)["generator.params.block2.norm.beta"]
    np.testing.assert_array_equal(found, [before.mean(axis=0), before[1]])


def test_eight_devices_in_bfloat16_take_nearly_the_same_penalised_step():
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (32, 16, 16, 3), np.uint8)
    batch = {"image": images, "label": rng.integers(0, 2, 32, np.int32)}
    facts = {"class_names": list(COLOURS), "channels": 3}

    def step(count, **changes):
        config = config_for("unread", batch_size=32, **{"data.image_size": 16}, **changes)
        program = Program(GanTask(config, facts, runs.first_devices(count)))
        _, metrics = program.step(program.initial_state({}), [program.task.devices.put(batch)], 1)
        assert all("all-gather" not in each.as_text() for each in program.compile().values())
        return {k: v.item() for k, v in metrics.items() if k.startswith(("loss", "pen", "grad"))}

    narrow = step(8, precision="bfloat16", folding="dilated", remat=True)
    assert narrow == pytest.approx(step(1), rel=0.05)


def test_the_critic_sees_the_deviation_within_each_four_rows_of_each_batch():
    real, fake = [0, 0, 2, 2, 0, 6, 0, 6], [5] * 8
    features = np.stack([real, fake], axis=1).reshape(16, 1).astype(np.float32)
    found = BatchDeviation().apply({"params": {"weight": np.float32(0.1)}}, features, 2)
    np.testing.assert_allclose(found.reshape(8, 2).T, [[1] * 4 + [3] * 4, [0] * 8], atol=2e-3)


def test_plain_blocks_refuse_attention():
    with pytest.raises(jaxgan.UserError, match="Plain blocks have no attention"):
        config_for("unread", **{"model.attention": True})
