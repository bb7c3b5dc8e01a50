"""Signals, kills and full disks, on disk and in a bucket. The result is the unbroken run's."""

import os
import resource
import signal

import pytest

from tests import runs
from tests.fake_gcs import FakeGcs
from tests.training.processes import FreshTrainer, Trainer, download, lstm_arguments

pytestmark = pytest.mark.lengthy

LONG = {"steps": 120, "log_every": 4, "eval_every": 60}


@pytest.fixture(scope="module")
def wanted(train, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("long")
    train(workdir, LONG | {"checkpoint_every": 120})
    return workdir


def half_saved(names):
    steps = {name.split("/")[0] for name in names if "/" in name and name[0].isdigit()}
    return [step for step in steps if "tmp" in step or f"{step}/commit_success.txt" not in names]


def survive(arguments, checkpoint_files, environment=None):
    """Ends three trainers: by SIGTERM, by SIGKILL, and by SIGKILL in the middle of a save."""
    with Trainer(arguments, environment=environment) as trainer:
        trainer.wait_until(lambda: "step 8/" in trainer.log)
        trainer.process.terminate()
        assert "Stopped after saving step" in trainer.ends_with(75)
    with Trainer(arguments, environment=environment) as trainer:
        trainer.wait_until(lambda: "step 32/" in trainer.log)

    def frozen_in_a_save():
        if not half_saved(checkpoint_files()):
            return False
        trainer.send(signal.SIGSTOP)
        return half_saved(checkpoint_files()) or trainer.send(signal.SIGCONT)

    with Trainer(arguments, environment=environment) as trainer:
        trainer.wait_until(lambda: "step 48/" in trainer.log and frozen_in_a_save())
    assert half_saved(checkpoint_files())


def assert_same_run(workdir, wanted):
    runs.assert_identical(runs.saved_state(workdir), runs.saved_state(wanted))
    assert runs.logged(wanted, "loss").items() <= runs.logged(workdir, "loss").items()
    assert runs.logged(workdir, "eval/loss") == runs.logged(wanted, "eval/loss")


def test_signals_and_kills_on_disk(train, text, wanted, tmp_path):
    def checkpoint_files():
        names = [path.name for path in (tmp_path / "checkpoints").iterdir()]
        return [f"{name}/commit_success.txt" for name in names]

    survive(lstm_arguments(text, tmp_path, LONG), checkpoint_files)
    train(tmp_path, LONG | {"checkpoint_every": 120})
    assert_same_run(tmp_path, wanted)


def test_a_library_that_crashes_at_exit_cannot_hide_that_the_run_was_saved(text, tmp_path):
    (tmp_path / "crashing.py").write_text("import atexit, os\natexit.register(os.abort)\n")
    arguments = lstm_arguments(text, tmp_path / "run", LONG)
    with Trainer([*arguments, f"--code={tmp_path}/crashing.py"]) as trainer:
        trainer.wait_until(lambda: "step 4/" in trainer.log)
        trainer.process.terminate()
        assert "Stopped after saving step" in trainer.ends_with(75)


def test_signals_and_kills_in_a_bucket(text, wanted, tmp_path):
    with FakeGcs(tmp_path, page_size=7) as gcs:
        gcs.put("gs://bucket/words.txt", text.read_bytes())
        arguments = lstm_arguments("gs://bucket/words.txt", "gs://bucket/run", LONG)
        environment = gcs.environment()
        survive(arguments, lambda: gcs.names("gs://bucket/run/checkpoints"), environment)
        faults = [gcs.fail(503, 2, "checkpoints/120"), gcs.fail(429, 2, "metrics.jsonl")]
        with Trainer([*arguments, "--config.checkpoint_every=60"], environment=environment) as last:
            last.ends_with(0)
        assert all(fault.hits for fault in faults)
        assert_same_run(download(gcs, "gs://bucket/run", tmp_path / "run"), wanted)
        assert list((tmp_path / "run").glob("events.out.*"))

        gcs.put("gs://bucket/run/metrics.jsonl", b"")
        with Trainer([*arguments, "--mode=continuous_eval"], environment=environment) as follower:
            follower.ends_with(0)
        assert b"eval/loss" in gcs.get("gs://bucket/run/metrics.jsonl")
        with Trainer([*arguments, "--config.steps=9999"], environment=environment) as trainer:
            trainer.wait_until(lambda: "steps/s" in trainer.log)
            gcs.fail(401)  # As after one missed token.
            assert "could not be renewed" in trainer.ends_with(75)
        gcs.recover()
        gcs.fail(403, permission="objects.create")
        with Trainer([*arguments, "--config.steps=124"], environment=environment) as refused:
            assert "roles/storage.admin" in refused.ends_with(2)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux to limit a file's size")
def test_a_failed_write_is_explained_and_costs_no_checkpoint(train, text, tmp_path):
    big = {"model.units": 128, "keep_checkpoints": 1, "steps": 4}
    train(tmp_path, big, "train")

    arguments = [*lstm_arguments(text, tmp_path, big | {"steps": 12}), "--mode=train"]
    with FreshTrainer(arguments, environment=os.environ | runs.NO_CACHES) as trainer:
        # As on a disk that is nearly full: logs still fit, but a checkpoint does not.
        resource.prlimit(trainer.process.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
        log = trainer.ends_with(2)
    assert "Any earlier checkpoints are whole" in log and "Traceback" not in log, log
    train(tmp_path, big | {"steps": 8}, "train")
    assert list(runs.logged(tmp_path, "loss")) == [2, 4, 6, 8]
