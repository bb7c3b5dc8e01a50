"""Rate schedules in every task, and rates as values that the compiled updates are given."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxgan
from jaxgan.registry import TASKS
from jaxgan.tasks.gan.optimizer import LossValue
from jaxgan.training.program import Program
from jaxgan.training.workdir import arrays
from tests import runs
from tests.tasks.classifier.samples import tiny_config, write_swatches

GAN = {
    "model.attention": False,
    "model.spectral_norm": "none",
    "model.critic_spectral_norm": "none",
}
CONFIGS = {
    "optimizer.critic_lr": lambda changes: runs.tiny_gan(GAN | changes),
    "optimizer.learning_rate": lambda changes: runs.tiny_lstm("unread", changes),
    "rate.peak": lambda changes: tiny_config("unread", **{"model.freeze": "backbone"} | changes),
}


def task_for(key, changes):
    config = CONFIGS[key](changes)
    kind = TASKS[config.task]
    return kind(config, kind.assumed_facts(config), runs.first_devices(1))


@pytest.mark.parametrize("key", CONFIGS)
def test_the_programs_are_the_same_at_another_rate(key):
    def programs(rate):
        task = task_for(
            key, {key: rate, "optimizer.schedule": "cosine", "optimizer.warmup_steps": 2}
        )
        start = jax.jit(task.init_state).trace(jax.random.key(0))
        return [each.lower().as_text() for each in (start, *Program(task).traced.values())]

    assert programs(1e-3) == programs(3e-4)


def test_a_gans_state_has_the_same_arrays_under_any_schedule():
    constant, cosine = (
        task_for("optimizer.critic_lr", {"optimizer.schedule": name})
        for name in ("constant", "cosine")
    )
    assert arrays.flatten(constant.state_shapes) == arrays.flatten(cosine.state_shapes)
    assert (constant.schedule_depends_on_steps, cosine.schedule_depends_on_steps) == (False, True)


def test_both_players_follow_the_schedule_by_step_not_by_update():
    settings = {"optimizer.schedule": "linear", "optimizer.warmup_steps": 1, "critic_steps": 2}
    settings |= {"optimizer.critic_lr": 4e-4, "optimizer.generator_lr": 1e-4}
    builder = task_for("optimizer.critic_lr", settings | {"steps": 5}).builder
    for name, peak, per_step in (("critic", 4e-4, 2), ("generator", 1e-4, 1)):
        player = jaxgan.Player.create({"params": {"w": jnp.zeros(1)}}, optax.adam(0.0))
        for count, share in enumerate(np.repeat([0.5, 1, 0.75, 0.5, 0.25], per_step)):
            optimizer, before = builder.step(1 + count // per_step).optimizer, player.params
            state, metrics = optimizer.apply(
                {name: player}, {name: {"w": jnp.ones(1)}}, LossValue()
            )
            player = state[name]
            # Under a constant gradient, Adam's step is as long as its rate.
            assert (before["w"] - player.params["w"]).item() == pytest.approx(
                share * peak, rel=1e-3
            )
            assert metrics[f"learning_rate/{name}"].item() == pytest.approx(share * peak)


@pytest.mark.parametrize(
    ("name", "changes", "shares"),
    [
        ("sagan.py:quick", {}, (1, 16 / 17)),
        ("sagan.py:quick", {"penalty.r1": 0.0, "penalty.r2": 0.0}, (1, 1)),
        ("stylegan2.py:quick", {}, (1, 16 / 17)),
        ("stylegan2.py:quick", {"penalty.path": 2.0}, (4 / 5, 16 / 17)),
    ],
)
def test_a_rate_is_lowered_only_for_a_player_that_takes_extra_updates(name, changes, shares):
    rates = {"optimizer.generator_lr": 1.0, "optimizer.critic_lr": 1.0}
    config = jaxgan.load_config(name, changes | rates)
    task = TASKS["gan"](config, TASKS["gan"].assumed_facts(config), runs.first_devices(1))
    rules = task.builder.step().optimizer.rules
    assert (rules["generator"].rate, rules["critic"].rate) == pytest.approx(shares)


def test_a_classifier_resumes_at_a_changed_peak_but_ignores_its_device_count(tmp_path):
    class Colour(nn.Module):
        def __call__(self, images, train):
            return images.mean(axis=(1, 2))

    def last_rate(steps, devices, peak):
        settings = {"model.backbone": "colour", "model.freeze": "none", "data.holdout": 0.0}
        settings |= {"optimizer.schedule": "constant", "rate.replicas": 0, "rate.peak": peak}
        config, devices = tiny_config(photos, steps=steps, **settings), runs.first_devices(devices)
        jaxgan.train(config, tmp_path / "run", allow_changes=True, devices=devices)
        return runs.logged(tmp_path / "run", "learning_rate")[steps]

    jaxgan.register_backbone("colour")(lambda spec: Colour())
    photos = write_swatches(tmp_path / "photos", 4)
    assert last_rate(1, devices=2, peak=1e-3) == pytest.approx(2e-3)
    assert last_rate(2, devices=1, peak=1e-3) == pytest.approx(2e-3)
    last_rate(2, devices=1, peak=1e-4)  # This rewrites config.json, but saves no checkpoint.
    assert last_rate(3, devices=1, peak=1e-4) == pytest.approx(1e-4)
