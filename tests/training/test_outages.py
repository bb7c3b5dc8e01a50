"""Every request to the bucket fails, for longer than any client retries."""

import pytest

from tests import runs
from tests.fake_gcs import FakeGcs
from tests.training import forked
from tests.training.processes import download, lstm_arguments

pytestmark = pytest.mark.lengthy

SETTINGS = {"steps": 24, "log_every": 4, "checkpoint_every": 8, "eval_every": 8}
RUN = "gs://bucket/run"


@pytest.fixture(scope="module")
def gcs(tmp_path_factory, text):
    with FakeGcs(tmp_path_factory.mktemp("gcs")) as gcs:
        gcs.put("gs://bucket/words.txt", text.read_bytes())
        forked.prepare(gcs.environment() | {"JAX_NUM_CPU_DEVICES": "2"})
        yield gcs


def test_each_outage_exits_75_and_the_run_ends_as_an_unbroken_one(gcs, train, tmp_path):
    arguments = lstm_arguments("gs://bucket/words.txt", RUN, SETTINGS)

    def outage(cue="", **requests):
        if not cue:
            gcs.fail(503, **requests)
        with forked.Trainer(arguments) as trainer:
            if cue:
                trainer.wait_until(lambda: cue in trainer.log)
                gcs.fail(503, **requests)
            log = trainer.ends_with(75)
        gcs.recover()
        assert "kept failing to answer" in log.splitlines()[-1], log
        assert "Traceback" not in log, log
        return log

    outage()
    outage("step 16/")
    # Now only the requests of one stage fail, so that the outage begins just there.
    outage(path="words.txt")
    outage(path=r"\.claim")
    assert "afresh" not in outage(path="run/checkpoints/?$", permission="objects.list")
    outage(path="_CHECKPOINT_METADATA", permission="media")
    outage(path="/d/", permission="media")
    outage(path="/d/", permission="objects.create")
    with forked.Trainer(arguments) as trainer:
        assert "Resuming at step" in trainer.ends_with(0)

    broken, unbroken = download(gcs, RUN, tmp_path / "broken"), tmp_path / "unbroken"
    train(unbroken, SETTINGS)
    for folder in ("", "best"):
        runs.assert_identical(*(runs.saved_state(each / folder) for each in (broken, unbroken)))
    for key in ("loss", "eval/loss"):
        assert runs.logged(broken, key) == runs.logged(unbroken, key)
