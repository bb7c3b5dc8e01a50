"""Importing NVIDIA's StyleGAN2 snapshots. tests/pretrained has the tests of reading them."""

import contextlib
import dataclasses
import random
import shlex

import numpy as np
import pytest

import jaxgan
from jaxgan.cli import commands
from jaxgan.errors import UserError
from jaxgan.imports.stylegan import convert
from jaxgan.pretrained.stylegan_file import parse_snapshot, read_snapshot
from jaxgan.settings import loading
from tests import runs
from tests.pretrained import snapshot_writer as writer
from tests.pretrained.snapshot_writer import Recipe

GOLDEN = runs.ROOT / "tests/golden"


def parse(snapshot):
    return parse_snapshot(writer.dumps(snapshot), "net.pkl")


@pytest.mark.parametrize("name", ["classes", "plain"])
def test_an_import_draws_the_originals_images(name, tmp_path, capsys):
    file, workdir = GOLDEN / f"stylegan2_{name}.pkl", tmp_path / "my run"
    assert runs.run_command("import-stylegan", file, "--out", workdir) == 0
    message = capsys.readouterr().err
    golden = np.load(file.with_suffix(".npz"))
    labels = golden["in/labels"] if name == "classes" else None
    images = jaxgan.load(workdir, devices=runs.first_devices(1)).generate(golden["in/z"], labels)
    np.testing.assert_allclose(images, golden["ema/images"], rtol=0, atol=2e-5)

    state, snapshot = runs.saved_state(workdir, 0), read_snapshot(str(file))
    for player, key, layer in [("generator", "G", "mapping.fc1"), ("critic", "D", "b4.fc")]:
        weight = snapshot[key].arrays[f"{layer}.weight"]
        np.testing.assert_array_equal(state[f"{player}.params.{layer}.kernel"], weight.T)
    moments = [array for name, array in state.items() if ".optimizer_state." in name]
    assert moments and not any(array.any() for array in moments)

    assert "own licence" in message
    advice = commands._parse(shlex.split(message.splitlines()[-1])[1:])
    assert loading.load_config(advice.config, advice.overrides).warm_start == str(workdir)

    assert runs.run_command("import-stylegan", file, "--out", workdir) == 2
    assert "nothing is overwritten" in capsys.readouterr().err


def test_a_snapshot_given_as_a_model_points_to_the_import():
    with pytest.raises(UserError, match=r"jaxgan import-stylegan .*plain\.pkl'? --out"):
        jaxgan.load(GOLDEN / "stylegan2_plain.pkl")


def test_a_cut_file_leaves_no_folder(tmp_path, capsys):
    (tmp_path / "cut.pkl").write_bytes((GOLDEN / "stylegan2_plain.pkl").read_bytes()[:200_000])
    assert runs.run_command("import-stylegan", tmp_path / "cut.pkl", "--out", tmp_path / "out") == 2
    assert "cut.pkl is cut short" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(1024, channel_base=2048, group=6),
        Recipe(16, channels=1, classes=4, critic_mapping_layers=0, clamp=None, group=None),
        Recipe(8, channels=4, classes=2, critic_mapping_gain=0.1, architecture="orig", group=32),
    ],
)
def test_sizes_and_settings_come_from_the_snapshot(recipe):
    manifest, _ = convert(parse(recipe.snapshot()), "net.pkl")
    task = manifest.task(runs.first_devices(1))
    generator, critic = task.generator, task.critic
    assert task.image_shape == (recipe.resolution, recipe.resolution, recipe.channels)
    assert len(manifest.facts["class_names"]) == recipe.classes
    assert (manifest.config.model.z_dim, generator.w_dim) == (recipe.z_dim, recipe.w_dim)
    assert generator.clamp == critic.clamp == (recipe.clamp or 0)
    assert (critic.group, critic.architecture) == (recipe.group or 0, recipe.architecture)
    assert critic.mapping_gain == recipe.critic_mapping_gain


@pytest.mark.parametrize(
    ("network", "layer", "change", "message"),
    [
        (
            "G",
            "synthesis.b8",
            {"architecture": "resnet"},
            "G.synthesis.b8.architecture is 'resnet'",
        ),
        ("D", "b8", {"architecture": "skip"}, "D.b8.architecture is 'skip'"),
        ("G_ema", "mapping.fc1", {"activation": "relu"}, "fc1.activation is 'relu'"),
        ("G_ema", "mapping.fc1", {"bias_gain": 0.5}, "fc1.bias_gain is 0.5"),
        ("D", "b8.conv0", {"conv_clamp": 8}, "conv0.conv_clamp is 8"),
        ("D", "b4.mbstd", {"num_channels": 2}, "num_channels is 2"),
        ("D", "b8.conv1", {"resample_filter": writer.FILTER[:2]}, "resample_filter is not"),
        ("G", "synthesis.b8.conv0", {"noise_const": None}, "noise_const is missing"),
        ("G_ema", "mapping", {"fc0": None}, "lacks mapping.fc0.weight"),
        ("G", "synthesis.b4", {"const": np.ones((5, 4, 8), "f")}, "const has shape"),
        ("D", "b4", {"gate": np.ones(1, "f")}, "also has params.b4.gate"),
        ("G", "mapping", {"w_avg": np.full(4, np.nan, "f")}, "w_avg holds NaN"),
    ],
)
def test_a_network_that_would_compute_something_else_is_refused(network, layer, change, message):
    snapshot = Recipe().snapshot()
    snapshot[network].at(layer).update(change)
    with pytest.raises(UserError, match=rf"net\.pkl.*{message}"):
        convert(parse(snapshot), "net.pkl")


def test_any_changed_array_or_attribute_gives_a_run_or_a_user_error():
    rng, whole, refused = random.Random(0), parse(Recipe(classes=2).snapshot()), 0
    odd = {
        "arrays": [np.ones(shape, "f") for shape in [(), (1,), (4, 1), (9, 4), (2, 2, 2, 2)]],
        "attributes": [None, "text", -1, 10**400, np.inf, np.nan],
    }
    sizing = ("fc0.", "embed.weight", "b4.torgb.weight", "b4.conv1.", "mbstd.")
    for _ in range(25):
        key, table = rng.choice(["G_ema", "D"]), rng.choice(list(odd))
        entries = dict(getattr(whole[key], table))
        name = rng.choice([name for name in entries if any(part in name for part in sizing)])
        entries[name] = rng.choice(odd[table])
        refused += 1
        with contextlib.suppress(UserError):
            convert(whole | {key: dataclasses.replace(whole[key], **{table: entries})}, "net.pkl")
            refused -= 1
    assert refused > 20
