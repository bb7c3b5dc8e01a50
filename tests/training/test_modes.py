"""Evaluating apart from training."""

import contextlib
import functools
import logging
import shutil

import pytest

import jaxgan
from jaxgan.training import evaluation
from jaxgan.training.workdir.checkpoints import Checkpoints
from tests import runs
from tests.training.processes import PATIENCE, Trainer, lstm_arguments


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
    train, text, unbroken, tmp_path, monkeypatch
):
    with contextlib.ExitStack() as stack:

        @functools.cache
        def trainer():
            arguments = [*lstm_arguments(text, tmp_path / "run", {}), "--mode=train"]
            return stack.enter_context(Trainer(arguments))

        monkeypatch.setattr(evaluation, "sleep", lambda seconds: trainer().status(seconds))
        train(tmp_path / "run", {}, "continuous_eval", eval_timeout=PATIENCE)
        trainer().ends_with(0)
    scores = runs.logged(tmp_path / "run", "eval/loss")
    assert 12 in scores and scores.items() <= runs.logged(unbroken, "eval/loss").items()
    runs.assert_identical(runs.saved_state(tmp_path / "run"), runs.saved_state(unbroken))
    assert runs.logged(tmp_path / "run", "loss") == runs.logged(unbroken, "loss")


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
