"""What `run` does about each turn of events. stubs/scripted/gcloud explains the stories."""

import re
import subprocess

import pytest

from tests.launch.laptop import LAUNCH

BEGIN = "create setup start"
REPLACE = f"delete {BEGIN}"
DONE = "READY 0 0"
PREEMPTED = "PREEMPTED - -"
MAX_BAD_POLLS = 15


@pytest.mark.parametrize(
    ("story", "response"),
    [
        pytest.param(["READY running quiet", "READY 0 running"], "", id="nothing wrong"),
        pytest.param([PREEMPTED, PREEMPTED], f"{REPLACE} {REPLACE}", id="preempted twice"),
        pytest.param(["PREEMPTED 1 134"], REPLACE, id="preemption that looks like a fault"),
        pytest.param(["READY 1 -", PREEMPTED], REPLACE, id="preemption that is told late"),
        pytest.param(["UNKNOWN - -"], REPLACE, id="failed repair"),
        pytest.param(["REPAIRING - -"] * MAX_BAD_POLLS, REPLACE, id="endless repair"),
        pytest.param(["READY running -"] * MAX_BAD_POLLS, REPLACE, id="silent worker"),
        pytest.param(["OFFLINE - -"] * (MAX_BAD_POLLS + 1), "", id="laptop offline"),
        pytest.param(["READY 75 75"], "start", id="maintenance"),
        pytest.param(["READY 134 1"] * 2, "start start", id="two crashes"),
        pytest.param(["READY 137 running"] * MAX_BAD_POLLS, "stop start", id="crash beside a hang"),
        pytest.param(["READY 75 running"] * MAX_BAD_POLLS, "stop start", id="outage beside a hang"),
        pytest.param(["READY quiet quiet"], "stop start", id="stall"),
        pytest.param([PREEMPTED, "no create"], f"delete create {BEGIN}", id="zone full"),
        pytest.param(
            [PREEMPTED, "no setup PREEMPTED"], f"delete create setup {REPLACE}", id="lost in set-up"
        ),
    ],
)
def test_the_job_is_seen_through_and_the_slice_deleted(act_out, story, response):
    deeds, output = act_out([*story, DONE], status=0)
    assert deeds.split() == f"{BEGIN} {response} delete".split()
    assert "The job finished" in output


@pytest.mark.parametrize(("states", "status"), [("2 2", 2), ("3 134", 3), ("3 running", 3)])
def test_a_mistake_or_a_divergence_is_not_retried(act_out, states, status):
    deeds, output = act_out([f"READY {states}", DONE], status=status)
    assert deeds == f"{BEGIN} delete"
    assert "not retried" in output


def test_a_job_that_keeps_crashing_is_given_up_unless_it_saves_in_between(act_out):
    crashes = ["READY 1 134"] * 2
    deeds, output = act_out([*crashes, "saved 100", *crashes, "READY 137 1", DONE], status=1)
    assert deeds == f"{BEGIN}{' start' * 4} delete"
    assert "not retried again" in output


def test_the_slice_is_kept_through_an_outage_which_uses_one_retry(act_out, cloud):
    story = ["saved 100", "outage", "READY 1 running", *["READY 75 75", "READY 1 75"] * 4, DONE]
    deeds, output = act_out(story, "--retries=1", "--poll_seconds=60", status=0)
    assert deeds == f"{BEGIN}{' start' * 8} delete"
    assert re.findall(r"next try in (\d+) s", output) == ["60", "120", "240", "480", *["600"] * 3]


def test_an_endless_outage_ends_the_bill_and_no_pause_wakes_the_idle_guard(act_out, cloud):
    options = ("--poll_seconds=60", "--outage_minutes=30", "--idle_minutes=6")
    deeds, output = act_out(["READY running running", "READY 75 75"] * 50, *options, status=75)
    pauses = list(map(int, (cloud.folder / "pauses").read_text().split()))
    assert 30 * 60 <= sum(pauses) <= 40 * 60
    assert max(pauses) == 120
    assert deeds.count("create") == 1
    assert deeds.endswith("delete")
    assert "saved nothing in 30 minutes" in output


def test_a_checkpoint_ends_an_outage_so_the_next_has_its_full_time(act_out):
    outage, healthy = ["outage", *["READY 75 75"] * 3], ["READY running running"] * 12
    story = [*outage, "saved 100", *healthy, *outage, DONE]
    _, output = act_out(story, "--poll_seconds=60", "--outage_minutes=10", status=0)
    assert "Retry 2 of 10" in output


def test_restarts_and_requests_share_one_bound(act_out):
    story = ["READY 75 75", PREEMPTED, "no create", PREEMPTED, DONE]
    deeds, output = act_out(story, "--retries=3", status=75)
    assert deeds.startswith(f"{BEGIN} start delete create {BEGIN}")
    assert deeds.count("create") == 3
    assert deeds.endswith("delete")
    assert "Giving up after 3 retries" in output


@pytest.mark.parametrize(
    ("story", "last_deeds"),
    [
        (["READY stopped 75"], " delete"),
        (["DELETING - -"] * (MAX_BAD_POLLS + 1) + ["ABSENT - -"], ""),
        (["STOPPED - -"], " delete"),
    ],
)
def test_what_a_person_ended_is_not_begun_again(act_out, story, last_deeds):
    deeds, _ = act_out([*story, DONE], status=75)
    assert deeds == BEGIN + last_deeds


def test_a_slice_that_took_the_name_at_the_last_moment_is_not_deleted(act_out, cloud):
    (cloud.folder / "owner").write_text("another-launch")
    deeds, output = act_out(["no create READY"], status=1)
    assert deeds == "create"
    assert "made by someone else" in output


def test_a_slice_that_cannot_be_set_up_is_deleted(act_out):
    deeds, _ = act_out(["no setup", DONE], status=1)
    assert deeds == "create setup delete"


def test_a_slice_that_cannot_be_deleted_is_an_error_even_after_a_good_job(act_out):
    _, output = act_out([DONE, *["no delete"] * 30], status=1)
    assert "MAY STILL BE BILLED" in output
    assert "pod.sh delete --name=jaxgan" in output


@pytest.mark.parametrize(
    ("states", "verdict"),
    [
        ("0 0", "finished"),
        ("running quiet", "running"),
        ("quiet quiet", "stalled"),
        ("0 quiet", "ending"),
        ("134 running", "ending"),
        ("134 1 134", "crashed"),
        ("1 running", "ending"),
        ("3 134", "failed"),
        ("running 2", "failed"),
        ("75 2", "failed"),
        ("75 1", "unavailable"),
        ("vanished 1 134", "interrupted"),
        ("0 134", "interrupted"),
        ("stopped 1", "stopped"),
        ("", "silent"),
    ],
)
def test_the_workers_states_tell_a_fault_from_an_interruption(states, verdict):
    command = ["bash", "-c", f'source "$0"; job_state {states}', LAUNCH / "lib/pod/watch.sh"]
    assert subprocess.check_output(command, text=True).strip() == verdict
