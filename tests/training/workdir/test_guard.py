"""A job writes only into a folder that is empty or is its run's."""

import json
import os
import shutil

import pytest

import jaxgan
from jaxgan.io import files
from jaxgan.training.workdir import guard
from tests import runs
from tests.data.text.conftest import server  # noqa: F401
from tests.training.processes import lstm_arguments


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("theirs")


@pytest.fixture
def refuses(text, capsys):
    def refuses(workdir, words, changes=None, watched=None):
        before = contents(watched or workdir)
        for flag in ("--mode=train_and_eval", "--mode=continuous_eval", "--check"):
            arguments = lstm_arguments(text, workdir, changes or {})
            assert runs.run_command("train", *arguments, flag, "--eval_timeout=0") == 2
            assert words in capsys.readouterr().err
        assert contents(watched or workdir) == before

    return refuses


def test_brackets_in_the_path_change_nothing(train, unbroken, tmp_path):
    workdir = tmp_path / "lr=[0.1,0.2]" / "run[1]*"
    train(workdir, {"steps": 8})
    train(workdir)
    for part in ("", "best"):
        runs.assert_identical(runs.saved_state(workdir / part), runs.saved_state(unbroken / part))
    assert runs.run_command("export", workdir / "best", "--out", tmp_path / "out[2]") == 0
    assert jaxgan.load(tmp_path / "out[2]").sample("the", length=2).startswith("the")


@pytest.mark.parametrize("name", ["a\\b", "gs://bucket/a?b", "gs://bucket/run#2"])
def test_a_name_that_checkpoints_cannot_have_is_refused(train, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(jaxgan.UserError, match="because its path has a"):
        train(name)
    assert not contents(tmp_path)


@pytest.mark.parametrize("name", ["metrics.jsonl", "best/checkpoints/7/weights", "notes.txt"])
def test_another_tool_s_folder_is_left_alone(refuses, tmp_path, name):
    put(tmp_path, name)
    refuses(tmp_path, f"it holds {name}")


@pytest.mark.parametrize("removed", [["checkpoints"], ["checkpoints/*"], ["checkpoints/*", "best"]])
def test_a_run_that_lost_its_checkpoints_is_left_alone(refuses, finished, removed):
    (finished / ".saved").unlink()  # As if it had been killed.
    for path in [path for pattern in removed for path in finished.glob(pattern)]:
        shutil.rmtree(path)
    refuses(finished, "has lost its checkpoints")


def test_a_short_run_that_lost_its_only_checkpoint_is_left_alone(train, refuses, tmp_path):
    train(tmp_path, {"steps": 2}, "train")
    shutil.rmtree(tmp_path / "checkpoints/2")
    refuses(tmp_path, "has lost its checkpoints")


@pytest.mark.parametrize(
    ("key", "source", "workdir"),
    [
        ("data.source", "texts", "texts"),
        ("data.source", "texts", "link/new/run"),
        ("data.source", "texts/*", "texts/run"),
        ("data.source", "**/*.txt", "run"),
        ("data.eval_source", "link", "texts/run"),
    ],
)
def test_a_workdir_in_the_data_is_refused(refuses, text, tmp_path, key, source, workdir):
    (tmp_path / "texts").mkdir()
    shutil.copy(text, tmp_path / "texts")
    (tmp_path / "link").symlink_to("texts")
    refuses(tmp_path / workdir, "lies in the data", {key: tmp_path / source}, tmp_path)


def test_a_workdir_beside_the_data_is_accepted(tmp_path):
    for source in ("*.txt", "run.txt", "ru"):
        guard.accept(files.absolute(tmp_path / "run"), runs.tiny_lstm(tmp_path / source).data)


def test_litter_caches_and_an_early_evaluator_do_not_block_a_run(train, unbroken, tmp_path):
    put(tmp_path, ".DS_Store", "Thumbs.db", ".git/HEAD", "compiled/jit_model-cache")
    train(tmp_path, {}, "continuous_eval", eval_timeout=0)
    train(tmp_path)
    assert runs.logged(tmp_path, "eval/loss") == runs.logged(unbroken, "eval/loss")


def test_the_job_s_own_log_does_not_block_it(text, tmp_path):
    saved = os.dup(2)
    with open(tmp_path / "train.log", "w") as log:
        os.dup2(log.fileno(), 2)
        try:
            guard.accept(files.absolute(tmp_path), runs.tiny_lstm(text).data)
        finally:
            os.dup2(saved, 2)
            os.close(saved)
    with pytest.raises(jaxgan.UserError, match="it holds train.log"):
        guard.accept(files.absolute(tmp_path), runs.tiny_lstm(text).data)


def test_a_run_killed_before_its_first_checkpoint_starts_again(train, unbroken, tmp_path):
    """It has logged up to its first save, and has kept its best weights."""
    changes = {"checkpoint_every": 12, "eval_every": 5}
    train(tmp_path, changes | {"steps": 10})
    (tmp_path / "checkpoints/10").rename(tmp_path / "checkpoints/12.orbax-checkpoint-tmp")
    (tmp_path / ".saved").unlink()
    stored = json.loads((tmp_path / "config.json").read_text())
    stored["config"]["steps"] = 12
    (tmp_path / "config.json").write_text(json.dumps(stored))
    train(tmp_path, changes)
    runs.assert_identical(runs.saved_state(tmp_path), runs.saved_state(unbroken))


def test_a_text_from_a_url_is_fetched_once(train, text, unbroken, server, tmp_path):  # noqa: F811
    server.answers = [lambda h: h.send(text.read_bytes()), lambda h: h.send(b"Revised.\n" * 99)]
    train(tmp_path / "run", {"data.source": server.url, "steps": 8})
    shutil.rmtree(tmp_path / "cache/downloads")  # As on a new slice.
    train(tmp_path / "run", {"data.source": server.url})
    assert runs.run_command("evaluate", tmp_path / "run/best") == 0
    assert server.requests == 1
    runs.assert_identical(runs.saved_state(tmp_path / "run"), runs.saved_state(unbroken))
