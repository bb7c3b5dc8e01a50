"""However a run ends, its last good step is saved. `--check` foresees what it can."""

import logging
import os
import signal
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxgan
from tests import runs
from tests.data.samples import write_folder
from tests.extending.conftest import registries_as_they_were  # noqa: F401
from tests.fake_gcs import FakeGcs
from tests.training.processes import lstm_arguments, two_hosts


class Counting:
    """Batch n holds n."""

    def __init__(self, config):
        self.facts, self.bad = {}, config.bad_batch

    def batches(self, start):
        rows = 8 // jax.process_count()
        for number in range(start, 10**6):
            if number == self.bad and jax.process_index() == jax.process_count() - 1:
                raise jaxgan.UserError(f"Batch {number} is damaged.")
            yield {"x": np.full(rows, number, np.float32)}


class Summing(jaxgan.Task):
    """It has no `data` group. Its first update reads no batch, and two more each add one up."""

    inference_player = "sum"
    free_keys = ("bad_*",)
    open_data = staticmethod(Counting)
    assumed_facts = staticmethod(lambda config: {})

    def batch_shapes(self):
        return {"x": jax.ShapeDtypeStruct((8,), jnp.float32)}

    def init_state(self, key):
        return {"sum": jaxgan.Player.create({"params": {"w": jnp.zeros(())}}, optax.sgd(1.0))}

    def schedule(self):
        def add(state, batch, key):
            player = state["sum"].descend({"w": -batch["x"].mean()}, optax.sgd(1.0))
            return {"sum": player}, {"loss": self.devices.split(batch["x"]).mean()}

        idle = jaxgan.Update("idle", lambda state, batch, key: (state, {}), reads_batch=False)
        return [idle, *[jaxgan.Update("add", add)] * 2]

    def evaluator(self):
        def evaluate(weights):
            if self.config.bad_score:
                raise RuntimeError("No score.")
            return jaxgan.Report({"eval/sum": float(weights["params"]["w"])})

        return jaxgan.Evaluator(evaluate, "eval/sum")

    def preview(self, weights):
        return jaxgan.Report(texts={"sample": "text"})

    def model(self, weights):
        return jaxgan.Model(self, weights)


def get_config():
    keys = {"steps": 50, "batch_size": 8, "log_every": 1, "bad_batch": -1, "bad_score": False}
    jaxgan.register_task("summing", Summing, keys)
    return jaxgan.default_config("summing")


def train(workdir, **overrides):
    return jaxgan.train(get_config(), workdir, overrides=overrides)


def total(workdir):
    return float(jaxgan.load(workdir, "last").weights["params"]["w"])


@pytest.fixture
def signal_at(monkeypatch):
    """Sends SIGTERM once, as a message with these first words is logged."""

    def signal_at(words):
        class Preempting(logging.Handler):
            def emit(self, record):
                if record.getMessage().startswith(words) and not self.name:
                    self.name = "spent"
                    os.kill(os.getpid(), signal.SIGTERM)

        monkeypatch.setattr(logging.getLogger("jaxgan"), "handlers", [Preempting()])

    return signal_at


def test_bad_input_in_the_middle_of_a_step_saves_the_step_before(tmp_path):
    with pytest.raises(jaxgan.UserError, match="Batch 15 is damaged"):
        train(tmp_path, bad_batch=15)
    assert (jaxgan.Result(tmp_path).step, total(tmp_path)) == (7, sum(range(14)))
    assert (train(tmp_path).step, total(tmp_path)) == (50, sum(range(100)))


def test_an_error_in_an_evaluation_saves_its_step(tmp_path):
    with pytest.raises(RuntimeError, match="No score"):
        train(tmp_path, bad_score=True, eval_every=9)
    assert (jaxgan.Result(tmp_path).step, total(tmp_path)) == (9, sum(range(18)))


def test_a_signal_during_a_resumed_preview_is_heeded(tmp_path, signal_at):
    for words in ("step 9/", "A sample at step 10"):
        signal_at(words)
        with pytest.raises(jaxgan.Stopped):
            train(tmp_path, sample_every=10)
    assert jaxgan.Result(tmp_path).step == 10


def test_a_stop_just_as_the_hours_end_leaves_the_run_to_be_scored(train, tmp_path, signal_at):
    signal_at("A sample at step")
    with pytest.raises(jaxgan.Stopped):
        train(tmp_path, {"max_hours": 1e-9})
    assert jaxgan.train(None, tmp_path).best["step"] == 1


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("flag", "status", "words"),
    [("bad_batch=15", 2, "Batch 15 is damaged"), ("bad_score=true", 1, "No score")],
)
def test_several_hosts_save_together_after_an_error(tmp_path, flag, status, words):
    flags = [f"--config={__file__}", f"--workdir={tmp_path}", "--config.eval_every=30"]
    with two_hosts([*flags, f"--config.{flag}", "--config.steps=9999"]) as (first, second):
        assert words in first.ends_with(status)
        second.ends_with(status, -signal.SIGABRT)
    get_config()  # It registers the task in this process.
    step = jaxgan.Result(tmp_path).step
    assert step in ((6, 7) if "batch" in flag else (30,))
    assert total(tmp_path) == sum(range(2 * step))  # No batch was repeated or left out.


class SlowSaves(FakeGcs):
    """As for a large model, the save takes longer than the log's retries."""

    def answer(self, method, target, headers, body):
        if method != "GET" and "ocdbt" in target:
            time.sleep(1)
        return super().answer(method, target, headers, body)


@pytest.mark.lengthy
def test_a_refused_upload_of_the_log_does_not_cost_the_save(text, tmp_path):
    endless = dict.fromkeys(["steps", "checkpoint_every"], 10**6) | {"log_every": 20}
    arguments = [*lstm_arguments(text, "gs://bucket/run", endless), "--mode=train"]
    with SlowSaves(tmp_path) as gcs, two_hosts(arguments, environment=gcs.environment()) as hosts:
        hosts[0].wait_until(lambda: "step 40/" in hosts[0].log)
        gcs.fail(429, path="metrics.jsonl")
        hosts[0].process.terminate()
        assert "Stopped after saving step" in hosts[0].ends_with(75)
        assert any(name.endswith("commit_success.txt") for name in gcs.names("gs://bucket/run"))


def check(source, *flags):
    settings = runs.flags(runs.TINY_GAN | {"data.source": source, "batch_size": 48})
    workdir = f"--workdir={source.with_name('run')}"
    return runs.run_command(
        "train", "--config=sagan.py:quick", workdir, "--check", *settings, *flags
    )


def test_check_decodes_every_image(tmp_path, capsys):
    photos = write_folder(tmp_path / "photos", 12)
    bad = sorted(path for path in photos.rglob("*") if path.is_file())[5]
    bad.write_bytes(bad.read_bytes()[:40])
    assert check(photos) == 2
    assert str(bad) in capsys.readouterr().err


def test_check_knows_the_slice_and_gives_training_s_notices(tmp_path, capsys):
    photos = write_folder(tmp_path / "photos", 12)
    assert check(photos, "--slice=v5e-16") == 0
    assert "Training on 12 colour images" in capsys.readouterr().err
    for flags in (["--slice=v5e-32"], ["--slice=v4-64"], ["--slice=v6e-16", "--slices=2"]):
        assert check(photos, *flags) == 2
        assert "does not divide by 32 devices" in capsys.readouterr().err
