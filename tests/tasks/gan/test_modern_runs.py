"""StyleGAN2 and R3GAN on the real loop, at 8 px, with all of their recipes' parts."""

import shutil

import jax
import numpy as np
import pytest

import jaxgan
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.program import Program
from tests import runs
from tests.training.cluster.test_hosts import assert_same_changes

pytestmark = pytest.mark.lengthy

SHARED = {"steps": 6, "batch_size": 8, "data.image_size": 8, "model.width": 1, "model.z_dim": 8}
SHARED |= {"log_every": 1, "checkpoint_every": 1, "keep_checkpoints": 6, "eval.features": "none"}
SHARED |= {"folding": "literal", "optimizer.epsilon": 1e-3}  # Less amplifies rounding errors.
SETTINGS = {
    "stylegan2.py": SHARED
    | {"model.options": {"w_dim": 8, "critic_mapping_layers": 1, "frozen_layers": 2}}
    | {"penalty.every": 4, "penalty.path_every": 2, "penalty.r1": 1.0, "average.ramp": 0.5}
    | {"augment.strength": 0.5, "augment.ramp_images": 320, "average.half_life": 12},
    "r3gan.py": SHARED
    | {"model.options": {"blocks": 1, "group_width": 8}}
    | {"burn_in.images": 32, "average.half_life": 16, "optimizer.generator_lr": 1e-3},
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("data") / "images.npz", np.random.default_rng(0)
    np.savez(path, images=rng.integers(0, 256, (40, 8, 8, 3), np.uint8), labels=np.arange(40) % 3)
    return path


def train(name, source, workdir, devices=1, **changes):
    config = jaxgan.load_config(name, SETTINGS[name] | {"data.source": source} | changes)
    jaxgan.train(config, workdir, devices=runs.first_devices(devices))
    return workdir


@pytest.fixture(scope="module")
def unbroken(source, tmp_path_factory):
    return {name: train(name, source, tmp_path_factory.mktemp("run")) for name in SETTINGS}


def values(workdir, key):
    return list(runs.logged(workdir, key).values())


@pytest.mark.parametrize("name", SETTINGS)
def test_a_resume_is_bit_for_bit(name, source, unbroken, tmp_path):
    # Step 3 lies inside the controller's interval, and the penalties come again at step 5.
    shutil.copytree(unbroken[name], tmp_path, dirs_exist_ok=True)
    for step in (4, 5, 6):
        shutil.rmtree(tmp_path / f"checkpoints/{step}")
    train(name, source, tmp_path)
    runs.assert_identical(runs.saved_state(tmp_path), runs.saved_state(unbroken[name]))


@pytest.mark.parametrize("name", SETTINGS)
def test_four_devices_train_as_one_does(name, source, unbroken, tmp_path):
    train(name, source, tmp_path, devices=4, checkpoint_every=6)
    assert_same_changes(tmp_path, unbroken[name], 0.02)


def test_stylegan2s_penalties_are_lazy_updates_of_the_same_optimisers(unbroken):
    run = unbroken["stylegan2.py"]
    assert values(run, "updates/generator") == [2, 3, 5, 6, 8, 9]
    assert values(run, "updates/critic") == [2, 3, 4, 5, 7, 8]
    assert values(run, "learning_rate/generator")[0] == pytest.approx(0.0025 * 2 / 3)
    assert values(run, "learning_rate/critic")[0] == pytest.approx(0.0025 * 4 / 5)
    strengths = np.array(values(run, "augment/strength"))
    np.testing.assert_allclose(abs(strengths - 0.5), [0, 0, 0, 0.1, 0.1, 0.1], atol=1e-6)
    first, same, later = values(run, "generator/path_length")[:3]
    assert 0 < first == same < later


def test_the_average_follows_the_path_update_by_a_half_life_that_ramps_up(unbroken):
    states = [runs.saved_state(unbroken["stylegan2.py"], step) for step in range(1, 7)]
    average, name = 0, "params.synthesis.b4.const"
    for state, half_life in zip(states, [1e-8, 4, 8, 12, 12, 12], strict=True):
        average += (1 - 0.5 ** (8 / half_life)) * (state[f"generator.{name}"] - average)
        np.testing.assert_allclose(state[f"average.{name}"], average, atol=1e-6)


def test_frozen_layers_stay_as_they_were(unbroken):
    first, last = (runs.saved_state(unbroken["stylegan2.py"], step) for step in (1, 6))
    kept = {
        name.removeprefix("critic.params.").rpartition(".")[0]
        for name in last
        if name.startswith("critic.params") and np.array_equal(first[name], last[name])
    }
    assert kept == {"b8.fromrgb", "b8.conv0"}


def test_r3gans_values_ease_along_one_cosine(unbroken):
    run, left = unbroken["r3gan.py"], (1 + np.cos(np.pi * np.float64([0, 1, 2, 3, 4, 4]) / 4)) / 2
    np.testing.assert_allclose(values(run, "learning_rate/critic"), 5e-5 * (1 + 3 * left), 1e-5)
    np.testing.assert_allclose(values(run, "augment/strength"), 0.55 * (1 - left), atol=1e-6)
    half_lives = np.maximum(16 * (1 - left), 1e-8)
    np.testing.assert_allclose(values(run, "average/rate"), 1 - 0.5 ** (8 / half_lives), 1e-5)
    np.testing.assert_allclose(values(run, "penalty/scale"), 1 + 9 * left, 1e-5)
    before, after = (runs.saved_state(run, step) for step in (2, 3))
    mu, nu = (f"generator.optimizer_state.0.{moment}.basis" for moment in ("mu", "nu"))
    np.testing.assert_allclose(after[nu], 0.945 * before[nu] + 0.055 * after[mu] ** 2, rtol=1e-4)


def test_fine_tuning_takes_its_sizes_from_the_warm_start_and_resumes_without_it(unbroken, tmp_path):
    start = shutil.copytree(unbroken["stylegan2.py"], tmp_path / "start")
    np.savez(tmp_path / "grey.npz", images=np.full((8, 20, 20, 1), 99, np.uint8))
    settings = {"warm_start": start, "data.source": tmp_path / "grey.npz", "batch_size": 8}
    settings |= {"folding": "literal", "eval.features": "none", "augment.kinds": ()}
    settings |= {
        "penalty.path": 0.0,
        "penalty.r1": 0.0,
        "reuse_fakes": True,
        "generator_first": False,
    }
    for steps in (1, 2):
        config = jaxgan.load_config("stylegan2.py:finetune", settings | {"steps": steps})
        result = jaxgan.train(config, tmp_path / "run", devices=runs.first_devices(1))
        shutil.rmtree(start, ignore_errors=True)
    assert (result.step, result.model.sample(1).images.shape) == (2, (1, 8, 8, 3))
    before, after = runs.saved_state(unbroken["stylegan2.py"]), runs.saved_state(tmp_path / "run")
    for name in ("generator.params.synthesis.b4.const", "critic.params.b8.conv0.kernel"):
        assert 0 < abs(after[name] - before[name]).max() < 0.01


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def program(name, devices, **changes):
    config = jaxgan.load_config(name, SETTINGS[name] | changes)
    return Program(GanTask(config, {"class_names": [], "channels": 3}, runs.first_devices(devices)))


@pytest.mark.parametrize("name", SETTINGS)
def test_the_four_largest_stages_use_bfloat16_and_no_kernel_depends_on_the_batch(name):
    changes = {"precision": "bfloat16", "data.image_size": 128, "batch_size": 44, "remat": True}
    task = program(name, 1, **changes).task
    z, labels = np.zeros((44, 8), np.float32), np.zeros(44, np.int32)

    def both(state):
        images = task.generator.apply(state["generator"].variables, z, labels)
        return task.critic.apply(state["critic"].variables, images, labels)

    traced, by_side = jax.make_jaxpr(both)(task.state_shapes), {}
    for each in equations(traced.jaxpr):
        if each.primitive.name == "conv_general_dilated":
            x, kernel = (operand.aval for operand in each.invars)
            assert x.shape[0] == 44 and all(side % 11 for side in kernel.shape)
            if x.shape == each.outvars[0].aval.shape and kernel.shape[0] == 3:
                by_side.setdefault(x.shape[1], set()).add(x.dtype.name)
    assert by_side == {4 << n: {"bfloat16" if n > 1 else "float32"} for n in range(6)}
    assert {
        x.dtype.name for x in [*traced.out_avals, *jax.tree.leaves(task.state_shapes["average"])]
    } == {"float32"}
