"""Every request to the bucket fails, for longer than any client retries."""

import pytest

import jaxgan
from tests import runs
from tests.extending.conftest import registries_as_they_were  # noqa: F401
from tests.fake_gcs import FakeGcs
from tests.training import bucket_gan
from tests.training.processes import download

pytestmark = pytest.mark.lengthy

SETTINGS = {"steps": 32, "log_every": 4, "checkpoint_every": 8, "eval_every": 8}
ENDLESS = dict.fromkeys(["steps", "checkpoint_every", "eval_every"], 10**6)
RUN = "gs://bucket/run"


@pytest.fixture(scope="module")
def gcs(tmp_path_factory):
    with FakeGcs(tmp_path_factory.mktemp("gcs")) as gcs:
        bucket_gan.put_records(gcs, tmp_path_factory.mktemp("records"))
        yield gcs


def test_each_outage_exits_75_and_the_run_ends_as_an_unbroken_one(gcs, tmp_path):
    def trainer_in(workdir, changes=None):
        arguments = bucket_gan.gan_arguments(workdir, SETTINGS | (changes or {}))
        return bucket_gan.trainer([*arguments, "--allow_changes"], gcs.environment())

    def outage(cue="", changes=None, workdir=RUN, **requests):
        if not cue:
            gcs.fail(503, **requests)
        with trainer_in(workdir, changes) as trainer:
            if cue:
                trainer.wait_until(lambda: cue in trainer.log)
                gcs.fail(503, **requests)
            log = trainer.ends_with(75)
        gcs.recover()
        assert "kept failing to answer" in log.splitlines()[-1], log
        assert "Traceback" not in log, log
        return log

    outage()
    outage("step 20/")
    # Now only the requests of one stage fail, so that the outage begins just there.
    outage(path="records")
    log = outage("steps/s", ENDLESS, "gs://bucket/endless", path="records", permission="media")
    assert "An error ends the run, which is saved at step" in log
    outage(path=r"\.claim")
    assert "afresh" not in outage(path="run/checkpoints/?$", permission="objects.list")
    outage(path="_CHECKPOINT_METADATA", permission="media")
    outage(path="/d/", permission="media")
    outage(path="/d/", permission="objects.create")
    outage(changes={"keep_checkpoints": 1}, path="run/checkpoints/.*/d/", permission="delete")
    with trainer_in(RUN) as trainer:
        assert "Resuming at step" in trainer.ends_with(0)

    broken, unbroken = download(gcs, RUN, tmp_path / "broken"), tmp_path / "unbroken"
    with trainer_in(unbroken) as trainer:
        trainer.ends_with(0)
    jaxgan.import_code(runs.ROOT / "examples/own_network.py")
    for folder in ("", "best"):
        runs.assert_identical(*(runs.saved_state(each / folder) for each in (broken, unbroken)))
    for key in ("loss/critic", "eval/swd"):
        assert runs.logged(broken, key) == runs.logged(unbroken, key)
