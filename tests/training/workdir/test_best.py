"""What cost compute is kept, and a workdir stands for its best sound checkpoint."""

import json
import shutil

import pytest

import jaxgan
from jaxgan.tasks.base import Report
from jaxgan.tasks.language.task import LanguageTask
from jaxgan.training import periods
from tests import runs
from tests.training.processes import Trainer

WORSENING = {"steps": 20, "keep_checkpoints": 1, "optimizer.learning_rate": 0.05}


@pytest.fixture(scope="module")
def backwards(text, tmp_path_factory):
    """The score on this text worsens as training goes on."""
    path = tmp_path_factory.mktemp("backwards") / "val.txt"
    path.write_text(text.read_text()[::-1])
    return path


@pytest.fixture(scope="module")
def overtrained(train, backwards, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("overtrained")
    train(workdir, WORSENING | {"data.eval_source": str(backwards)})
    scores = runs.logged(workdir, "eval/loss")
    assert min(scores, key=scores.get) == 4
    return workdir


@pytest.fixture
def run(overtrained, tmp_path):
    return shutil.copytree(overtrained, tmp_path / "run")


def kept(workdir):
    """The step in each best folder, best/ first."""
    return [jaxgan.load(folder).step for folder in sorted(workdir.glob("best*"))]


def resume(workdir, mode="train_and_eval", **overrides):
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    return jaxgan.train(None, workdir, mode, overrides=overrides, devices=runs.first_devices(2))


def test_a_workdir_stands_for_its_best_step_and_says_so(run, tmp_path, capsys):
    assert [jaxgan.load(run, step).step for step in (None, "best", 4, "last", 20)] == [
        4,
        4,
        4,
        20,
        20,
    ]
    capsys.readouterr()
    for command in (["sample"], ["evaluate"], ["export", "--out", tmp_path / "out"]):
        assert runs.run_command(command[0], run, *command[1:]) == 0
        assert f"Taking step 4 of {run}, the best by eval/loss" in capsys.readouterr().err
    assert jaxgan.load(tmp_path / "out").step == 4
    assert runs.run_command("evaluate", run, "--step=last", "--json") == 0
    assert json.loads(capsys.readouterr().out)["step"] == 20
    with pytest.raises(jaxgan.UserError, match="has no step 8. It has 4, 20"):
        jaxgan.load(run, 8)


def test_a_score_that_has_turned_for_the_worse_is_told_once(run, capsys):
    resume(run, steps=28)
    assert capsys.readouterr().err.count("eval/loss has turned for the worse") == 1


def test_a_method_is_told_by_content_and_not_by_path(run, backwards, tmp_path):
    resume(run, steps=24, data__eval_source=shutil.copy(backwards, tmp_path / "copy.txt"))
    assert kept(run) == [4]


@pytest.mark.parametrize("weights_only", [False, True])
def test_each_method_keeps_its_best_and_the_old_best_competes_anew(run, weights_only):
    similar = runs.write_text(run.with_name("similar.txt"), seed=1)
    original = jaxgan.load(run).sample("the", length=30)
    resume(run, steps=24, eval__span=8, best_weights_only=weights_only)
    assert kept(run) == [4, 4]
    assert (run / "best/model.safetensors").exists() == weights_only
    result = resume(run, steps=28, data__eval_source=similar, best_weights_only=False)
    assert kept(run) == [result.best["step"], 4, 4] and result.best["step"] == 28
    assert not (run / "best/model.safetensors").exists()
    assert jaxgan.load(run, 4).sample("the", length=30) == original


def test_an_evaluating_job_changes_neither_the_config_nor_the_best(run):
    before = (run / "config.json").read_text()
    resume(run, "eval", eval__max_characters=200)
    assert (kept(run), jaxgan.load(run).step) == ([4, 20], 4)
    assert (run / "config.json").read_text() == before


def test_an_evaluating_job_fills_best_for_a_trainer_that_does_not_score(train, tmp_path):
    train(tmp_path, {}, "train")
    with pytest.raises(jaxgan.UserError, match="none is the best"):
        jaxgan.load(tmp_path, "best")
    assert resume(tmp_path, "eval").best["path"] == str(tmp_path / "best")


def test_a_best_step_that_a_kill_cut_off_is_made_up(finished):
    shutil.rmtree(finished / "best")
    assert resume(finished).best["step"] == 12


@pytest.mark.lengthy
def test_a_second_job_scores_beside_a_live_trainer(run):
    with Trainer(
        [f"--workdir={run}", "--config.steps=99999", "--config.checkpoint_every=40"]
    ) as job:
        job.wait_until(lambda: "steps/s" in job.log)
        resume(run, "eval", eval__max_characters=200)
        resume(run, "eval")
        lines = job.log.count("eval/loss")
        job.wait_until(lambda: job.log.count("eval/loss") > lines + 2)
        job.process.terminate()
        job.ends_with(75)
    best, other = kept(run)
    assert best == 4 and other >= 20


def test_the_newest_healthy_checkpoint_outlives_rotation_and_is_the_one_taken(
    train, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(LanguageTask, "scores_held_out", False)  # As for a GAN.
    monkeypatch.setattr(LanguageTask, "diagnose", lambda _, __, n: Report(alarm="Ill." * (n > 8)))
    train(tmp_path, {"steps": 16, "keep_checkpoints": 1})
    resume(tmp_path, steps=24)
    assert sorted(int(path.name) for path in (tmp_path / "checkpoints").iterdir()) == [8, 24]
    capsys.readouterr()
    assert jaxgan.load(tmp_path).step == 8
    assert "the newest that raised no alarm. At step 24: Ill." in capsys.readouterr().err
    assert jaxgan.load(tmp_path, "last").step == 24
    assert "It raised an alarm: Ill." in capsys.readouterr().err


def test_a_small_text_is_scored_long_before_the_first_period_ends(train, tmp_path):
    verse = tmp_path / "verse.txt"
    verse.write_text("the quick brown fox\n" * 10)  # An epoch has three steps.
    settings = {"data.source": str(verse), "steps": 40, "eval_every": 300}
    train(tmp_path / "early", settings)
    train(tmp_path / "late", settings | {"eval_early": False})
    assert list(runs.logged(tmp_path / "early", "eval/loss")) == [6, 12, 18, 26, 37, 40]
    assert list(runs.logged(tmp_path / "late", "eval/loss")) == [40]


def test_early_scores_are_few_and_absent_where_an_epoch_is_long():
    assert periods.early_steps(313, 300, 600) == periods.early_steps(float("inf"), 300, 600) == []
    assert len(periods.early_steps(0.01, 10**9, 10**9)) < 70
