"""The commands that do one step each, through the real gcloud."""

import subprocess

from tests.launch.laptop import JOB, wait_until
from tests.launch.mock_cloud import PARENT

OURS = {"jaxgan": "an-earlier-launch"}


def test_a_job_starts_once_over_a_bad_connection_and_its_fault_is_not_retried(laptop, cloud):
    cloud.add_node(labels=OURS)
    laptop.run("setup")
    (cloud.folder / "drop-connection").touch()
    laptop.run("start", "--skip_checks", "--", *JOB)
    assert not (cloud.folder / "drop-connection").exists()
    assert "worker 1: running\ttraining on" in laptop.run("status")

    laptop.end_trainers(134, 3)
    watch = ("watch", "--tpu=v5e-16", "--poll_seconds=0")
    assert "worker 1: exit status 3" in laptop.run(*watch, "--", *JOB, status=3)
    assert laptop.starts() == 2
    assert cloud.history() == []


def test_a_request_that_a_person_suspended_is_told_from_a_preempted_one(laptop, cloud):
    cloud.request = {"name": f"{PARENT}/queuedResources/jaxgan"}
    for initiator, state in [("SERVICE", "SUSPENDED"), ("USER", "WITHDRAWN")]:
        cloud.preempt(initiator)
        assert laptop.run("status") == f"jaxgan: {state}\n"


def test_a_slice_made_by_other_means_is_neither_taken_over_nor_deleted(laptop, cloud):
    cloud.add_node()
    assert "already has a slice" in laptop.run("create", "--tpu=v5e-16", status=2)
    assert "not made by this script" in laptop.run("delete", status=2)
    assert cloud.history() == []


def test_delete_removes_a_slice_whose_repair_failed(laptop, cloud):
    cloud.add_node(labels=OURS, state="UNKNOWN")
    laptop.run("delete")
    assert cloud.history() == ["DELETE nodes"]


def test_a_forgotten_slice_deletes_itself_once_it_has_been_idle_long_enough(laptop, cloud):
    laptop.run("create", "--tpu=v6e-8", "--skip_checks", "--idle_minutes=3")
    assert not cloud.node.get("schedulingConfig", {}).get("spot")
    # Each minute passes at once. The trainer runs in the third and fourth; a log is always open.
    surroundings = """
        sleep() { minute=$((minute + 1)); echo $minute >minute; ((minute < 20)); }
        processes() {
          echo tail --follow /home/me/.jaxgan/job/log
          if ((minute == 3 || minute == 4)); then echo /home/me/.jaxgan/venv/bin/python; fi
        }
        pgrep() { processes | grep -E "$2"; }
        logger() { cat; touch ended; }
    """
    script = surroundings + cloud.node["metadata"]["startup-script"]
    subprocess.run(["bash", "-c", script], env=laptop.environment, cwd=cloud.folder, check=True)
    wait_until((cloud.folder / "ended").exists)
    assert cloud.history() == ["POST nodes", "DELETE nodes"]
    assert (cloud.folder / "minute").read_text() == "7\n"


def test_selftest_rents_a_slice_runs_on_every_worker_and_deletes_it(laptop, cloud):
    output = laptop.run("selftest", "--tpu=v5e-16", "--autocheckpoint", "--", "--json")
    assert output.count("The self-test passed on") == 2
    assert cloud.history() == ["POST nodes", "DELETE nodes"]
    assert cloud.changes[0][2]["autocheckpointEnabled"]


def test_selftest_keeps_a_slice_that_was_there_and_reports_a_failure(scripted_laptop, cloud):
    assert "Give --tpu" in scripted_laptop.run("selftest", status=2)
    for name, text in {"state": "READY", "owner": "a-launch", "story": "no selftest"}.items():
        (cloud.folder / name).write_text(text + "\n")
    assert "did not pass" in scripted_laptop.run("selftest", "--poll_seconds=0", status=1)
    assert scripted_laptop.deeds() == "setup selftest"
