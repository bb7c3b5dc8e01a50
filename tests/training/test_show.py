"""`jaxgan show` and `jaxgan.compare` read nothing but workdirs."""

import json
import statistics

import pytest
from PIL import Image

import jaxgan
from tests import runs


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Two seeds at one rate, and one at another. Their text is gone."""
    folder = tmp_path_factory.mktemp("sweep")
    text = runs.write_text(folder / "words.txt")
    for name, (seed, rate) in {"a": (0, 0.001), "b": (1, 0.001), "c": (0, 0.01)}.items():
        settings = {"steps": 4, "seed": seed, "optimizer.learning_rate": rate}
        jaxgan.train(runs.tiny_lstm(text, settings), folder / name, devices=runs.first_devices(2))
    text.unlink()
    return [folder / name for name in "abc"]


def test_one_run_is_told_in_full(sweep, capsys):
    assert runs.run_command("show", sweep[0]) == 0
    printed, score = capsys.readouterr().out, runs.logged(sweep[0], "eval/loss")[4]
    facts = ["language run, from the recipe char_lstm", "words.txt", "batch_size=8", "4 of 4"]
    facts += [f"eval/loss {score:.4g} at step 4", "at step 0, on 2 x cpu"]
    assert [fact for fact in facts if fact not in printed] == []


def test_several_runs_give_what_differs_and_the_mean_over_seeds(sweep, tmp_path, capsys):
    assert runs.run_command("show", *sweep, "--json", "--out", tmp_path / "curves.png") == 0
    entries = json.loads(capsys.readouterr().out)
    assert entries == jaxgan.compare(sweep)
    assert [(each["workdir"], each["step"]) for each in entries] == [(str(x), 4) for x in sweep]
    assert entries[2]["differences"] == {"optimizer.learning_rate": 0.01, "seed": 0}
    scores = [runs.logged(each, "eval/loss")[4] for each in sweep]
    assert [each["best"]["score"] for each in entries] == scores
    mean, deviation = statistics.fmean(scores[:2]), statistics.stdev(scores[:2])
    spread = {"seeds": [0, 1], "mean": mean, "deviation": deviation}
    assert [each["over_seeds"] for each in entries] == [spread, spread, None]
    assert Image.open(tmp_path / "curves.png").size == (900, 300)

    assert runs.run_command("show", *sweep) == 0
    header, first, *_ = capsys.readouterr().out.splitlines()
    assert header.split()[:3] == ["run", "optimizer.learning_rate", "seed"]
    assert first.startswith("a ") and f"{mean:.4g} +- {deviation:.2g} (2 seeds)" in first


def test_an_export_is_shown_and_another_folder_is_refused(sweep, tmp_path):
    (entry,) = jaxgan.compare(jaxgan.export(sweep[0], tmp_path / "out"))
    assert (entry["kind"], entry["step"], entry["best"]) == ("safetensors", 4, None)
    with pytest.raises(jaxgan.UserError, match="is not a jaxgan workdir or export"):
        jaxgan.compare([tmp_path])
