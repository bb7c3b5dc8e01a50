"""What a run writes, how it resumes, and what it refuses."""

import dataclasses
import itertools
import json
import logging
import shutil
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorstore
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import jaxgan
from jaxgan.tasks.base import Report
from jaxgan.tasks.language.corpus import TrainingText
from jaxgan.tasks.language.task import LanguageTask
from jaxgan.training import program
from jaxgan.training.cluster import chips
from tests import runs


def saved_steps(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir())


def middle_of_largest_array(checkpoint):
    """A file and an offset. Other bytes may never be read, and each save lays them out anew."""
    store = tensorstore.KvStore.open(f"file://{checkpoint}/default/|ocdbt:").result()
    stored = max((store[key] for key in store.list().result()), key=len)
    (path,) = (path for path in checkpoint.rglob("d/*") if stored in path.read_bytes())
    return path, path.read_bytes().index(stored) + len(stored) // 2


def test_tensorboard_has_what_metrics_jsonl_has(unbroken):
    events = EventAccumulator(str(unbroken), {"tensors": 0}).Reload()
    for key in ("loss", "eval/loss"):
        found = {
            event.step: np.frombuffer(event.tensor_proto.tensor_content, np.float32).item()
            for event in events.Tensors(key)
        }
        assert found == pytest.approx(runs.logged(unbroken, key))


def test_the_last_step_is_logged_and_saved_off_schedule(train, unbroken, tmp_path):
    train(tmp_path, {"steps": 7})
    assert list(runs.logged(tmp_path, "loss")) == [2, 4, 6, 7]
    assert saved_steps(tmp_path) == [4, 7]
    train(tmp_path, {"keep_checkpoints": 2, "log_every": 1}, allow_changes=True)
    assert saved_steps(tmp_path) == [8, 12]
    runs.assert_identical(runs.saved_state(tmp_path), runs.saved_state(unbroken))


def test_a_finished_run_is_left_as_it_is(train, finished, unbroken, caplog):
    with caplog.at_level(logging.INFO, "jaxgan"):
        train(finished, {"steps": 8})
    assert "has finished 12 steps" in caplog.text
    assert runs.logged(finished) == runs.logged(unbroken)


def test_a_resume_forgets_logs_past_its_checkpoint_and_makes_up_a_lost_score(
    train, finished, unbroken
):
    shutil.rmtree(finished / "checkpoints/12")
    rows = [row for row in runs.logged(finished) if not (row["step"] == 8 and "eval/loss" in row)]
    (finished / "metrics.jsonl").write_text("\n".join(map(json.dumps, rows)) + '\n{"step": 1')
    train(finished)
    for key in ("loss", "eval/loss"):
        assert runs.logged(finished, key) == runs.logged(unbroken, key)


def test_a_run_resumes_on_other_devices_with_a_sharded_optimiser(
    train, finished, unbroken, monkeypatch
):
    monkeypatch.setattr("jaxgan.tasks.base._LEAST_SHARDED_MOMENT", 1)
    shutil.rmtree(finished / "checkpoints/12")
    train(finished, {"shard_optimizer": True}, devices=runs.first_devices(8))
    wanted = runs.saved_state(unbroken)
    for name, array in runs.saved_state(finished).items():
        np.testing.assert_allclose(array, wanted[name], atol=1e-5)


def test_a_changed_optimiser_is_shown_and_needs_a_flag(train, finished):
    changes = {"optimizer.learning_rate": 0.5, "steps": 14}
    before = (finished / "config.json").read_text()
    with pytest.raises(
        jaxgan.UserError, match=r"(?s)learning_rate: 0.001 -> 0.5\n.*--allow_changes"
    ):
        train(finished, changes)
    assert (finished / "config.json").read_text() == before
    train(finished, changes, allow_changes=True)
    assert runs.logged(finished, "learning_rate")[14] == 0.5


def test_a_changed_model_is_refused_even_with_the_flag(train, finished):
    with pytest.raises(jaxgan.UserError, match=r"model.units: 16 -> 8\nIts checkpoints do not fit"):
        train(finished, {"model.units": 8}, allow_changes=True)


def test_data_may_move_but_not_change(train, finished, text, tmp_path):
    train(finished, {"data.source": str(shutil.copy(text, tmp_path / "moved.txt"))})
    with pytest.raises(jaxgan.UserError, match="the data's fingerprint"):
        train(finished, {"data.source": str(runs.write_text(tmp_path / "moved.txt", seed=1))})


def test_a_batch_that_does_not_divide_names_the_nearest(train, tmp_path):
    with pytest.raises(jaxgan.UserError, match="does not divide by 8 devices. Use 16 or 24"):
        train(tmp_path / "run", {"batch_size": 20}, devices=runs.first_devices(8))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("config.json", '{"architectures": []}', "is not jaxgan's"),
        ("config.json", '{"format_version": 99}', "format version 99.*Upgrade"),
        ("checkpoint", "", "jaxgan import-tfgan"),
        ("checkpoints/1/weights", "", "no config.json"),
    ],
)
def test_a_folder_with_another_use_is_left_alone(train, tmp_path, name, content, words):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content)
    with pytest.raises(jaxgan.UserError, match=words):
        train(tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]


@pytest.mark.parametrize("spoilt", ["loss", "weights"])
def test_a_non_finite_run_stops_and_keeps_its_last_good_checkpoint(
    train, unbroken, tmp_path, monkeypatch, spoilt
):
    update = LanguageTask._update

    def failing(task, state, batch, key, rates):
        state, metrics = update(task, state, batch, key, rates)
        player = state["model"]
        poison = jnp.where(player.update_count >= 8, jnp.nan, 0)
        if spoilt == "loss":
            return state, metrics | {"loss": metrics["loss"] + poison}
        params = jax.tree.map(lambda x: x + poison, player.params)
        return {"model": player.replace(params=params)}, metrics

    monkeypatch.setattr(LanguageTask, "_update", failing)
    with pytest.raises(jaxgan.Diverged, match="at step 8. Step 4 is the last good checkpoint"):
        train(tmp_path, {"keep_checkpoints": 1})
    assert saved_steps(tmp_path) == [4]
    assert all(np.isfinite(array).all() for array in runs.saved_state(tmp_path).values())


@pytest.mark.parametrize("harm", ["cut", "flip", "remove", "metadata"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_resumes(train, finished, unbroken, harm):
    newest = finished / "checkpoints/12"
    path, middle = middle_of_largest_array(newest)
    content = bytearray(path.read_bytes())
    content[middle] ^= 1
    if harm == "remove":
        path.unlink()
    elif harm == "metadata":
        (newest / "_CHECKPOINT_METADATA").write_text("{")
    else:
        path.write_bytes(content if harm == "flip" else content[:middle])
    with pytest.raises(jaxgan.UserError, match=r"checkpoints/12 is damaged.*go on from step 8"):
        train(finished)
    newest.rename(finished / "damaged")
    train(finished)
    runs.assert_identical(runs.saved_state(finished), runs.saved_state(unbroken))


def test_an_alarm_rolls_back_to_other_randomness_a_bounded_number_of_times(
    train, unbroken, tmp_path, monkeypatch
):
    alarms = iter([False, True])  # At steps 4 and 8.
    monkeypatch.setattr(LanguageTask, "max_rollbacks", 2)
    monkeypatch.setattr(
        LanguageTask, "diagnose", lambda *_: Report(alarm="Ill." * next(alarms, False))
    )
    train(tmp_path)
    # One batch's loss can round to the same float under other dropout, so compare the scores.
    losses, wanted = runs.logged(tmp_path, "eval/loss"), runs.logged(unbroken, "eval/loss")
    assert [losses[step] == wanted[step] for step in (4, 8, 12)] == [True, False, False]

    alarms = itertools.repeat(True)
    with pytest.raises(jaxgan.Diverged, match="after 2 rollbacks. Step 12 is the last good"):
        train(tmp_path, {"steps": 16})


def test_slow_input_and_utilisation_are_reported(train, tmp_path, monkeypatch):
    monkeypatch.setitem(chips.TPUS, "v2", dataclasses.replace(chips.TPUS["v2"], kinds=("cpu",)))
    once = {"log_every": 12, "checkpoint_every": 12}
    train(tmp_path / "quick", once, "train")
    batches = TrainingText.batches
    slow = lambda data, start: (time.sleep(0.2) or batch for batch in batches(data, start))  # noqa: E731
    monkeypatch.setattr(TrainingText, "batches", slow)
    train(tmp_path / "slow", once, "train")
    quick, row = (runs.logged(tmp_path / name)[0] for name in ("quick", "slow"))
    waits = [each["input_wait"] / each["steps_per_second"] for each in (quick, row)]
    assert 4 * waits[0] < waits[1] and 0.5 < row["input_wait"] <= 1
    config = runs.tiny_lstm("")
    facts = json.loads((tmp_path / "slow/config.json").read_text())["data"]
    flops = program.Program(LanguageTask(config, facts, runs.first_devices(2))).flops_per_step
    assert row["utilisation"] == pytest.approx(row["steps_per_second"] * flops / 46e12)


def test_a_profile_is_captured_for_chosen_steps(train, tmp_path):
    train(tmp_path, {"profile_start": 2, "profile_steps": 2}, "train")
    assert len(list(tmp_path.glob("plugins/profile/*/*.xplane.pb"))) == 1
