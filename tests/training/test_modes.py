"""Evaluating apart from training."""

import logging
import shutil

import pytest

import jaxgan
from jaxgan.training import evaluation
from jaxgan.training.workdir.checkpoints import Checkpoints
from tests import runs


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(evaluation, "POLL_SECONDS", 0.05)


def test_eval_scores_the_newest_checkpoint_once(train, unbroken, tmp_path):
    with pytest.raises(jaxgan.UserError, match="no checkpoint to evaluate"):
        train(tmp_path, {}, "eval")
    train(tmp_path, {}, "train")
    assert runs.logged(tmp_path, "eval/loss") == {}
    train(tmp_path, {}, "eval")
    train(tmp_path, {}, "eval")
    assert runs.logged(tmp_path, "eval/loss") == {12: runs.logged(unbroken, "eval/loss")[12]}


def test_continuous_eval_follows_a_trainer_that_starts_later(
    train, unbroken, tmp_path, monkeypatch
):
    """The trainer's part is played by copying, since Orbax expects one manager to a process."""
    workdir, steps = tmp_path / "run", iter([None, 4, None, 8, 12])

    def trainer_goes_on(seconds):
        if step := next(steps):
            shutil.copytree(unbroken / f"checkpoints/{step}", workdir / f"checkpoints/{step}")
            shutil.copy(unbroken / "config.json", workdir)

    monkeypatch.setattr(evaluation, "sleep", trainer_goes_on)
    train(workdir, {}, "continuous_eval")
    assert runs.logged(workdir, "eval/loss") == runs.logged(unbroken, "eval/loss")


def test_continuous_eval_outlives_a_deleted_checkpoint_and_times_out(
    train, finished, monkeypatch, caplog
):
    (finished / "metrics.jsonl").unlink()
    restore = Checkpoints.restore

    def deleted_under_it(checkpoints, step, shapes):
        shutil.rmtree(finished / "checkpoints/12", ignore_errors=True)
        return restore(checkpoints, step, shapes)

    monkeypatch.setattr(Checkpoints, "restore", deleted_under_it)
    with caplog.at_level(logging.INFO, "jaxgan"):
        train(finished, {"steps": 16}, "continuous_eval", eval_timeout=0.2)
    assert list(runs.logged(finished, "eval/loss")) == [8]
    assert "deleted step 12" in caplog.text and "No new checkpoint for 0.2 seconds" in caplog.text


def test_missing_feature_weights_stop_a_run_before_it_starts(tmp_path):
    config = runs.tiny_gan({"eval.features": "inception", "eval.weights": str(tmp_path / "no.pth")})
    with pytest.raises(jaxgan.UserError, match=r"no\.pth"):
        jaxgan.train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()
