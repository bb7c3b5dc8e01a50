"""Warm starts from a model of another size, or with classes where the new one has none."""

import logging
import re

import jax
import numpy as np
import pytest

import jaxgan
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.workdir import arrays
from tests import runs

PLAIN = {"model.blocks": "plain", "model.attention": False}
STYLE = {"model.blocks": "stylegan2", "model.width": 1, "model.options.w_dim": 8}
STYLE |= {"model.options.critic_mapping_layers": 1}
R3 = {"model.blocks": "r3gan", "model.width": 1, "model.options.blocks": 1}


def task_for(size, changes, classes="ab", channels=3):
    height, width = size if isinstance(size, tuple) else (size, size)
    config = runs.tiny_gan({"data.image_height": height, "data.image_width": width} | changes)
    facts = {"class_names": list(classes), "channels": channels}
    return GanTask(config, facts, runs.first_devices(1))


def random_players(task, seed=0):
    rng = np.random.default_rng(seed)

    def draw(path, array):
        values = rng.normal(0, 0.2, array.shape).astype(array.dtype)
        return 1 + np.abs(values) if path[-1].key == "variance" else np.asarray(values)

    shapes = {name: player.variables for name, player in task.state_shapes.items()}
    return jax.tree.map_with_path(draw, shapes)


def carried(old, new, caplog):
    """The old arrays and those that the new run is given, by name, and what was said."""
    players = random_players(old)
    with caplog.at_level(logging.INFO, "jaxgan"):
        given = arrays.flatten(new.grow(new.warm_start(players, old.facts), old))
    assert not arrays.shape_mismatch(given, arrays.flatten(random_players(new)))
    return arrays.flatten(players), given, caplog.text


@pytest.mark.parametrize(("changes", "block"), [({"model.attention": False}, 2), (PLAIN, 1)])
def test_a_grown_generator_computes_the_old_maps_in_its_first_channels(changes, block, caplog):
    changes = changes | {"model.spectral_norm": "none"}
    old, new = task_for(16, changes), task_for(32, changes | {"model.width": 6})
    before, given, said = carried(old, new, caplog)

    def features(task, table):
        fresh = random_players(task, seed=1)
        weights = arrays.unflatten(fresh, arrays.flatten(fresh) | table)["average"]
        z, labels = np.random.default_rng(2).normal(size=(2, 8)), np.arange(2)
        apply = jax.jit(
            lambda: task.generator.apply(weights, z, labels, capture_intermediates=True)
        )
        return apply()[1]["intermediates"][f"block{block}"]["__call__"][0]

    then, now = features(old, before), features(new, given)
    np.testing.assert_allclose(now[..., : then.shape[-1]], then, atol=1e-5)
    new_channels = np.asarray(now[..., then.shape[-1] :]).reshape(-1, 2 * then.shape[-1])
    assert np.unique(new_channels, axis=1).shape == new_channels.shape  # Twins would stay twins.
    assert "Kept and enlarged: block1, block2" in said and "Afresh: block3" in said


def test_the_critics_blocks_are_matched_around_a_new_one_in_the_middle(caplog):
    before, given, said = carried(task_for(128, {}), task_for(256, {}), caplog)
    for old, new in [(1, 1), (4, 4), (5, 6), (6, 7)]:
        for array in ("params.block{}.conv1.kernel", "spectral.block{}.conv2.u"):
            assert given[f"critic.{array.format(new)}"] is before[f"critic.{array.format(old)}"]
    assert not any(name.startswith("critic.params.block5") for name in given)
    assert "Afresh: attention, block6." in said and "Afresh: block5." in said


@pytest.mark.parametrize(
    ("changes", "lost"),
    [(STYLE, ("critic.params.b8.fromrgb",)), (R3, ("b8_to_image", "b8_from_image"))],
)
def test_networks_named_by_resolution_lose_only_their_old_end(changes, lost, caplog):
    before, given, said = carried(task_for(8, changes), task_for(16, changes), caplog)
    for name, array in before.items():
        if not name.startswith(("generator", "critic.history", "augment", "path")):
            kept = np.array_equal(given.get(name), array)
            assert kept != any(each in name for each in lost), name
    assert re.search("The generator takes .* Afresh: (synthesis.)?b16", said)


@pytest.mark.parametrize("changes", [STYLE, R3])
@pytest.mark.parametrize(("old", "new"), [("ab", ""), ("", "abc")])
def test_what_depends_on_having_classes_starts_afresh(changes, old, new, caplog):
    _, given, said = carried(task_for(8, changes, old), task_for(8, changes, new), caplog)
    last = "critic.b4.out" if changes is STYLE else "critic.dense"
    assert re.search(f"start afresh: .*{last}", said)
    assert ("no place for" in said) == bool(old)
    assert ("generator.params.mapping.fc0.kernel" in given) == (changes is STYLE)


def test_the_first_map_is_stretched_to_other_proportions(caplog):
    before, given, _ = carried(task_for(32, PLAIN), task_for((32, 24), PLAIN, channels=4), caplog)
    name = "average.params.dense.kernel"
    old = before[name].reshape(8, 4, 4, -1)
    np.testing.assert_array_equal(given[name].reshape(8, 4, 3, -1), old[:, :, [0, 2, 3]])


def test_a_generator_of_which_nothing_fits_is_refused(caplog):
    old = task_for(32, PLAIN | {"model.width": 64})
    with pytest.raises(jaxgan.UserError, match="No layer of the generator"):
        carried(old, task_for(64, PLAIN), caplog)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("ab", "", "no place for critic.projection,"), ("", "ab", "afresh: critic.projection.")],
)
def test_classes_may_come_or_go_as_the_model_grows(old, new, words, caplog):
    before, given, said = carried(task_for(16, PLAIN, old), task_for(32, PLAIN, new), caplog)
    name = "average.params.block1.norm.gamma"
    np.testing.assert_allclose(given[name][0, :16], before[name].mean(axis=0))
    assert words in said
