"""A step as one program, and a state that is sharded, give what the plain ones do."""

import jax
import numpy as np
import pytest

import jaxgan
from jaxgan.registry import TASKS
from jaxgan.training.program import Program
from jaxgan.training.workdir import arrays
from tests import runs

SMALL = runs.LEAN | {"data.image_size": 8, "data.num_classes": 3, "optimizer.epsilon": 1e-3}
SMALL |= {"reuse_fakes": False}


def program_of(settings, devices=1, joined=None):
    config = runs.tiny_gan(SMALL | settings)
    task = TASKS["gan"](config, TASKS["gan"].assumed_facts(config), runs.first_devices(devices))
    return Program(task, joined)


def trained(program, first_state, steps=2):
    state, rng, shapes = (
        program.place(first_state),
        np.random.default_rng(0),
        program.task.batch_shapes(),
    )
    for step in range(1, steps + 1):
        batches = [
            {name: rng.integers(3, size=x.shape).astype(x.dtype) for name, x in shapes.items()}
            for _ in range(program.batches_per_step)
        ]
        batches = [batch | {"image": 100 * batch["image"]} for batch in batches]
        state, metrics = program.step(state, [*map(program.task.devices.put, batches)], step)
    return arrays.flatten(state) | metrics


def assert_close(found, wanted):
    assert found.keys() == wanted.keys()
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], rtol=1e-3, atol=2e-5, err_msg=name)


def test_a_step_as_one_program_equals_its_updates_one_by_one():
    settings = {"critic_steps": 3, "fresh_batch": True, "penalty.r1": 1.0, "penalty.every": 2}
    apart, joined = (program_of(settings, joined=each) for each in (False, True))
    names = {dispatch.name: share for dispatch, share in joined.shares.items()}
    assert names == {"penalised critic, critic, generator": 0.5, "critic, generator": 0.5}
    assert joined.flops_per_step == apart.flops_per_step
    first = jax.device_get(arrays.flatten(apart.initial_state({})))
    assert_close(trained(joined, first), trained(apart, first))


def test_each_kind_of_stylegan2s_steps_is_one_program_with_its_share():
    config = jaxgan.load_config("stylegan2.py", {"data.source": "unread", "data.image_size": 8})
    task = TASKS["gan"](config, TASKS["gan"].assumed_facts(config), runs.first_devices(1))
    assert {each.name: 16 * share for each, share in Program(task, True).shares.items()} == {
        "generator, critic, average": 12,
        "generator, path, critic, average": 3,
        "generator, path, critic, penalty, average": 1,
    }


def test_sharded_parameters_train_as_whole_ones_do_and_no_device_holds_them_all():
    settings = {"model.width": 32, "model.z_dim": 16, "model.critic_spectral_norm": "bounded"}
    whole, sharded = program_of(settings), program_of(settings | {"shard_parameters": True}, 8)
    first = jax.device_get(arrays.flatten(whole.initial_state({})))
    found = trained(sharded, first)
    assert_close(found, trained(whole, first))
    held = sum(array.addressable_shards[0].data.nbytes for array in found.values())
    assert held < sum(array.nbytes for array in found.values()) / 4


def test_a_sharded_run_is_scored_resumed_unsharded_and_exported(tmp_path):
    settings = runs.LEAN | {"data.image_size": 16, "model.width": 16, "eval.features": "swd"}
    settings |= {"shard_parameters": True, "best_weights_only": True, "steps": 2}
    jaxgan.train(runs.tiny_gan(settings), run := tmp_path / "run")
    score = runs.logged(run, "eval/swd")[2]
    jaxgan.train(None, run, "eval")
    assert runs.logged(run, "eval/swd")[2] == pytest.approx(score, rel=1e-4)
    jaxgan.export(run, tmp_path / "export")
    pictures = (jaxgan.load(each).sample(4).images for each in (run, tmp_path / "export"))
    np.testing.assert_array_equal(*pictures)
    jaxgan.train(None, run, "train", overrides={"shard_parameters": False, "steps": 3})
    assert runs.logged(run, "updates/generator")[3] == 3
