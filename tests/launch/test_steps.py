"""The commands that do one step each, and the watcher on a slice that is already there."""

import subprocess

import pytest

from tests.launch.laptop import JOB, LAUNCH, wait_until
from tests.launch.mock_cloud import ACCOUNT, PARENT

WATCH = ("watch", "--tpu=v5e-16", "--poll_seconds=0")
OURS = {"jaxgan": "an-earlier-launch", "jaxgan_tier": "spot"}


def test_a_job_starts_once_however_often_it_is_asked_and_stops_on_request(laptop, cloud):
    cloud.add_node(labels=OURS)
    laptop.run("setup")
    (cloud.folder / "drop-connection").touch()
    laptop.run("start", "--skip_checks", "--", *JOB)
    assert not (cloud.folder / "drop-connection").exists()
    assert "already running" in laptop.run("start", "--skip_checks", "--", *JOB, status=1)
    assert laptop.starts() == 2
    assert "worker 1: running\ttraining on" in laptop.run("status")

    # Maintenance ends the trainers but spares the slice, so the job restarts where it is.
    laptop.end_trainers(75, 134)
    laptop.begin(*WATCH, "--", *JOB)
    laptop.await_starts(4)
    watcher = laptop.processes[-1]
    laptop.run("stop")
    laptop.processes.append(watcher)
    assert "worker 0: saved a checkpoint" in laptop.end(status=75)
    assert cloud.history() == []


def test_retries_are_bounded(laptop, cloud):
    cloud.add_node(labels=OURS, state="PREEMPTED")
    cloud.has_capacity = False
    output = laptop.run(*WATCH, "--retries=1", "--", *JOB, status=75)
    assert "Requesting jaxgan, a spot v5e-16" in output
    assert output.count("no more capacity") == 1
    assert "Giving up" in output


@pytest.mark.parametrize(("initiator", "words"), [("SERVICE", "preempted"), ("USER", "deleted")])
def test_only_preemption_makes_a_suspended_request_worth_replacing(laptop, cloud, initiator, words):
    cloud.request = {"name": f"{PARENT}/queuedResources/jaxgan"}
    cloud.request["tpu"] = {"nodeSpec": [{"node": {"labels": OURS}}]}
    cloud.preempt(initiator)
    assert f"jaxgan was {words}" in laptop.run(*WATCH, "--retries=0", "--", *JOB, status=75)


def test_delete_leaves_a_slice_made_by_other_means(laptop, cloud):
    cloud.add_node()
    assert "not made by this script" in laptop.run("delete", status=2)
    cloud.node["labels"] = OURS
    laptop.run("delete")
    assert cloud.history() == ["DELETE nodes"]


def test_a_forgotten_slice_deletes_itself_once_it_has_been_idle_long_enough(laptop, cloud):
    laptop.run("create", "--tpu=v6e-8", "--skip_checks", "--idle_minutes=3")
    # Each minute passes at once, and the trainer is busy in the third and fourth.
    surroundings = """
        sleep() { minute=$((minute + 1)); echo $minute >minute; ((minute < 20)); }
        pgrep() { ((minute == 3 || minute == 4)); }
        logger() { cat; touch ended; }
    """
    script = surroundings + cloud.node["metadata"]["startup-script"]
    subprocess.run(["bash", "-c", script], env=laptop.environment, cwd=cloud.folder, check=True)
    wait_until((cloud.folder / "ended").exists)
    assert cloud.history() == ["POST nodes", "DELETE nodes"]
    assert (cloud.folder / "minute").read_text() == "7\n"


def test_the_bucket_is_made_beside_the_slices_and_opened_to_their_workers(laptop, cloud):
    laptop.run("gs://fresh", script="bucket.sh")
    assert cloud.buckets["fresh"] == "EUROPE-WEST4"
    assert cloud.changes[-1][2]["bindings"] == [
        {"members": [f"serviceAccount:{ACCOUNT}"], "role": "roles/storage.admin"}
    ]


@pytest.mark.parametrize(
    ("states", "verdict"),
    [
        ("0 0", "finished"),
        ("running running", "running"),
        ("0 running", "ending"),
        ("134 running", "ending"),
        ("134 1 134", "failed"),
        ("running 2", "failed"),
        ("137 134", "failed"),
        ("75 75", "interrupted"),
        ("134 vanished", "interrupted"),
        ("0 134", "interrupted"),
        ("stopped 75", "stopped"),
        ("", "silent"),
    ],
)
def test_the_workers_states_tell_a_fault_from_an_interruption(states, verdict):
    command = ["bash", "-c", f'source "$0"; verdict {states}', LAUNCH / "lib/watch.sh"]
    assert subprocess.check_output(command, text=True).strip() == verdict
