"""A resume starts from the stored config, and only what the user names changes it."""

import json
import pathlib
import shutil
import textwrap

import numpy as np
import pytest

import jaxgan
from jaxgan import registry
from jaxgan.settings import loading
from tests import runs

FLAGS = runs.flags(runs.TINY_LSTM | {"data.source": "words.txt", "keep_checkpoints": 100})


@pytest.fixture(scope="module")
def began(tmp_path_factory):
    """A project whose run has steps 2 to 8, and names its text by a relative path."""
    folder = tmp_path_factory.mktemp("project")
    runs.write_text(folder / "words.txt")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        flags = ["--config.steps=8", "--config.checkpoint_every=2", "--workdir=run"]
        assert runs.run_command("train", "--config=configs/char_lstm.py", *FLAGS, *flags) == 0
    return folder


@pytest.fixture
def run(began, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(began / "run", tmp_path / "run")


def settings(workdir):
    return loading.flatten(jaxgan.Result(workdir).config)


def steps(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir())


@pytest.mark.parametrize("recipe", [[], ["--config=char_lstm"], ["--config=configs/char_lstm.py"]])
def test_only_the_named_key_changes_and_it_is_shown(run, recipe, capsys):
    before = settings(run)
    assert runs.run_command("train", *recipe, "--workdir=run", "--config.steps=10") == 0
    assert "config.steps: 8 -> 10" in capsys.readouterr().err
    assert settings(run) == before | {"steps": 10}
    assert steps(run) == [2, 4, 6, 8, 10]


def test_python_goes_on_without_a_config(run):
    assert jaxgan.train(None, run, overrides={"steps": 10}).step == 10
    with pytest.raises(jaxgan.UserError, match="holds no run to continue"):
        jaxgan.train(None, run.with_name("nothing"))


def test_a_run_that_did_not_score_goes_on_so_until_it_is_told_to(train, tmp_path):
    train(tmp_path, {"steps": 4}, "train")
    assert jaxgan.train(None, tmp_path, overrides={"steps": 8}).best is None
    assert jaxgan.train(None, tmp_path, "train_and_eval").best["step"] == 8


def test_another_recipe_or_a_file_of_one_s_own_is_compared_whole(run, began, capsys):
    recipe = (runs.ROOT / "configs/char_lstm.py").read_text()
    pathlib.Path("char_lstm.py").write_text(f"{recipe}# Mine.\n")
    for name in ("configs/char_lstm.py:quick", "char_lstm.py"):
        source = f"--config.data.source={began}/words.txt"
        assert runs.run_command("train", f"--config={name}", source, "--workdir=run") == 2
        message = capsys.readouterr().err
        assert "config.batch_size: 8 ->" in message and f"train --workdir={run}`" in message


def test_the_recipes_are_the_packaged_configs():
    found = {path.stem for path in (runs.ROOT / "configs").glob("*.py")}
    assert {name: jaxgan.load_config(name).task for name in found} == loading.RECIPES


def test_keeping_fewer_checkpoints_needs_the_flag(run, capsys):
    command = ["train", "--workdir=run", "--config.steps=10", "--config.keep_checkpoints=2"]
    assert runs.run_command(*command) == 2
    assert "config.keep_checkpoints: 100 -> 2" in capsys.readouterr().err
    assert steps(run) == [2, 4, 6, 8]
    assert runs.run_command(*command, "--allow_changes") == 0
    assert steps(run) == [8, 10]


def test_a_change_that_could_not_take_effect_is_refused(run, began, capsys):
    for flag in (f"--config.warm_start={began}/run", "--config.model.embedding_gain=3"):
        assert runs.run_command("train", "--workdir=run", "--allow_changes", flag) == 2
        assert "can no longer take effect" in capsys.readouterr().err


def test_each_start_is_recorded(run):
    assert runs.run_command("train", "--workdir=run", "--config.steps=10") == 0
    assert runs.run_command("train", "--workdir=run", "--config.seed=1") == 2
    first, second = jaxgan.compare([run])[0]["starts"]
    assert (first["step"], first["changes"], first["devices"]["count"]) == (0, [], 8)
    assert second["command"] == "jaxgan train --workdir=run --config.steps=10"
    assert (second["step"], second["changes"]) == (8, ["config.steps: 8 -> 10"])
    assert second["versions"]["jaxgan"] == jaxgan.__version__


def test_a_run_finds_its_data_from_any_folder_and_after_moving_with_it(
    began, tmp_path, monkeypatch
):
    copy = shutil.copytree(began, tmp_path / "copy")
    monkeypatch.chdir(copy)
    assert runs.run_command("train", "--workdir=run", "--config.data.source=words.txt") == 0
    monkeypatch.chdir(tmp_path)
    assert runs.run_command("evaluate", "copy/run") == 0
    copy.rename("moved")
    assert runs.run_command("evaluate", "moved/run") == 0
    assert settings("moved/run")["data.source"] == str(tmp_path / "moved/words.txt")


def test_a_text_with_fewer_characters_keeps_the_run_s_vocabulary(run):
    vocabulary = json.loads((run / "config.json").read_text())["data"]["vocabulary"]
    pathlib.Path("fewer.txt").write_text("the fox\n" * 99)
    pathlib.Path("other.txt").write_text(vocabulary.replace("x", "y") * 99)
    command = ["train", "--workdir=run", "--allow_changes", "--config.steps=10"]
    assert runs.run_command(*command, "--config.data.source=other.txt") == 2
    assert runs.run_command(*command, "--config.data.source=fewer.txt") == 0
    assert jaxgan.load(run).task.facts["vocabulary"] == vocabulary


def test_a_stored_config_starts_another_run_and_is_never_run_as_python(run):
    assert runs.run_command("train", "--config=run/config.json", "--workdir=again") == 0
    runs.assert_identical(runs.saved_state(run), runs.saved_state(run.with_name("again")))
    with pytest.raises(jaxgan.UserError, match="is not a Python file"):
        jaxgan.load_config("run/config.json")


def test_a_run_is_not_taken_for_images(run, capsys):
    assert runs.run_command("inspect", "run") == 2
    assert "jaxgan show run" in capsys.readouterr().err


@pytest.mark.parametrize("part", ["best", "checkpoints/new", "best/checkpoints/new"])
def test_no_job_works_in_a_part_of_another_run(run, part, began, capsys):
    before = sorted(run.rglob("*"))
    flags = ["--config=char_lstm", *FLAGS, f"--config.data.source={began}/words.txt"]
    assert runs.run_command("train", *flags, f"--workdir=run/{part}") == 2
    assert "is a part of the run" in capsys.readouterr().err
    assert sorted(run.rglob("*")) == before


OWN_LOSS = """
    import jax
    import jaxgan

    WEIGHT = 1.0
    softplus = 1  # Only an attribute of that name is used.

    def helper(logits):
        return WEIGHT * jax.nn.softplus(logits)

    def critic(real, fake):
        return helper(-real) + helper(fake)  # A comment.

    jaxgan.register_loss("edited", critic, lambda real, fake: -fake)
"""


@pytest.fixture(scope="module")
def gan(tmp_path_factory):
    """A run of two steps with a loss of its own."""
    folder = tmp_path_factory.mktemp("gan")
    (folder / "loss.py").write_text(textwrap.dedent(OWN_LOSS))
    lean = runs.LEAN | {
        "steps": 2,
        "loss": "edited",
        "data.image_size": 8,
        "augment.kinds": "colour",
    }
    flags = [
        f"--code={folder}/loss.py",
        f"--workdir={folder}/run",
        *runs.flags(runs.TINY_GAN | lean),
    ]
    assert runs.run_command("train", "--config=sagan.py:quick", *flags) == 0
    return folder


@pytest.fixture(autouse=True)
def forgotten_loss():
    """Each command begins as a new process would."""
    registry.LOSSES.added.pop("edited", None)
    yield
    registry.LOSSES.added.pop("edited", None)


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("A comment.", "Another.", 0),
        ("softplus = 1", "\nsoftplus = 2", 0),
        ("WEIGHT = 1.0", "WEIGHT = 1000.0", 2),
        ("nn.softplus", "nn.relu", 2),
        (": -fake", ": -2 * fake", 2),
    ],
)
def test_an_edit_of_the_user_s_own_code_is_a_change(gan, tmp_path, capsys, old, new, status):
    (tmp_path / "loss.py").write_text(textwrap.dedent(OWN_LOSS).replace(old, new))
    command = ["train", f"--workdir={gan}/run", f"--code={tmp_path}/loss.py", "--check"]
    assert runs.run_command(*command) == status
    assert ("the code of your loss 'edited'" in capsys.readouterr().err) == bool(status)


def test_without_its_code_a_run_is_shown_and_names_the_file_to_train_on(gan, capsys):
    assert jaxgan.Result(gan / "run").history
    assert runs.run_command("show", gan / "run") == 0
    assert runs.run_command("train", f"--workdir={gan}/run") == 2
    assert f"--code={gan}/loss.py" in capsys.readouterr().err


def test_a_changed_strength_of_augmentation_takes_effect(gan, tmp_path):
    workdir = shutil.copytree(gan / "run", tmp_path / "run")
    flags = [f"--code={gan}/loss.py", "--config.steps=3", "--config.augment.strength=0.3"]
    assert runs.run_command("train", f"--workdir={workdir}", "--allow_changes", *flags) == 0
    assert runs.saved_state(workdir)["augment.stats.strength"] == np.float32(0.3)
