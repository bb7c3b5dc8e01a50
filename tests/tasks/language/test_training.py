"""The quick recipe, shrunk, through the real loop and commands."""

import json

import jax
import numpy as np
import pytest

import jaxgan
from tests import runs
from tests.tasks.language.tiny import VERSE, VOCABULARY

SMALL = {
    "steps": 60,
    "batch_size": 8,
    "data.window": 16,
    "model.units": 32,
    "model.layers": 1,
    "model.dropout": 0.1,
    "optimizer.learning_rate": 0.03,
    "optimizer.schedule": "constant",
    "optimizer.warmup_steps": 0,
    "log_every": 10,
    "checkpoint_every": 30,
    "eval_every": 30,
    "sample_every": 30,
    "eval.prompt": "the ",
    "eval.sample_length": 20,
}


def train(source, workdir, **changes):
    overrides = SMALL | {"data.source": str(source)} | changes
    config = jaxgan.load_config("char_lstm.py:quick", overrides)
    jaxgan.train(config, workdir, devices=runs.first_devices(2))


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verse")
    (folder / "verse.txt").write_text(VERSE * 20, "utf-8")
    train(folder / "verse.txt", folder / "run")
    return folder / "run"


def test_it_learns_the_text_and_reports_as_it_goes(workdir):
    losses = runs.logged(workdir, "eval/loss")
    assert losses[60] < min(losses[30], 0.3)
    assert runs.logged(workdir, "eval/recall_at_1")[60] > 0.9
    assert list(runs.logged(workdir, "loss")) == [10, 20, 30, 40, 50, 60]
    samples = [path.read_text("utf-8") for path in (workdir / "samples").glob("*.txt")]
    assert [(text[:4], len(text)) for text in samples] == [("the ", 24)] * 2


def test_a_run_resumed_on_a_windows_copy_equals_the_unbroken_one(workdir, tmp_path):
    copy = tmp_path / "copy.txt"
    copy.write_text(VERSE * 20, "utf-16", newline="\r\n")
    train(workdir.parent / "verse.txt", tmp_path / "run", steps=30)
    train(copy, tmp_path / "run")
    runs.assert_identical(runs.saved_state(tmp_path / "run"), runs.saved_state(workdir))
    for key in ("loss", "eval/loss"):
        assert runs.logged(tmp_path / "run", key) == runs.logged(workdir, key)


def test_a_resume_on_another_text_is_refused(workdir, tmp_path):
    (tmp_path / "other.txt").write_text(VERSE[::-1] * 20, "utf-8")
    with pytest.raises(jaxgan.UserError, match="fingerprint"):
        train(tmp_path / "other.txt", workdir)


def test_the_sample_command(workdir, capsys):
    flags = ["--prompt", "the quick", "--length", 35, "--top_k", 1]
    assert runs.run_command("sample", workdir, *flags) == 0
    assert capsys.readouterr().out == VERSE
    assert runs.run_command("sample", workdir, "--prompt", "THE") == 2
    assert "'T' (U+0054)" in capsys.readouterr().err


def test_the_evaluate_command_repeats_the_logged_score(workdir, capsys):
    assert runs.run_command("evaluate", workdir, "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert found["eval/loss"] == pytest.approx(runs.logged(workdir, "eval/loss")[60], abs=1e-5)
    assert found["eval/characters"] == 2 * len(VERSE)


def test_an_export_keeps_the_vocabulary_and_takes_any_batch_and_length(workdir, tmp_path):
    out = tmp_path / "export"
    assert runs.run_command("export", workdir, "--out", out, "--format", "stablehlo") == 0
    assert jaxgan.load(out).vocabulary == VOCABULARY
    program = jax.export.deserialize(bytearray((out / "model.stablehlo").read_bytes()))
    ids = np.array([[VOCABULARY.index(each) for each in VERSE]], np.int32)
    predicted = np.asarray(program.call(ids[:, :-1])).argmax(axis=-1)
    assert np.mean(predicted == ids[:, 1:]) > 0.9
