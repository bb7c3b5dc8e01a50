"""What `run` does about each turn of events. stubs/scripted/gcloud explains the stories."""

import subprocess

import pytest

from tests.launch.laptop import JOB, LAUNCH, RUN

BEGIN = "create setup start"
REPLACE = f"delete {BEGIN}"
DONE = "READY 0 0"
PREEMPTED = "PREEMPTED - -"
PATIENCE = 15


@pytest.fixture
def act_out(scripted_laptop, cloud):
    def act_out(story, *options, status):
        (cloud.folder / "story").write_text("".join(f"{line}\n" for line in story))
        output = scripted_laptop.run(*RUN, "--skip_checks", *options, "--", *JOB, status=status)
        return scripted_laptop.deeds(), output

    return act_out


@pytest.mark.parametrize(
    ("story", "response"),
    [
        pytest.param(["READY running quiet", "READY 0 running"], "", id="nothing wrong"),
        pytest.param([PREEMPTED, PREEMPTED], f"{REPLACE} {REPLACE}", id="preempted twice"),
        pytest.param(["PREEMPTED 1 134"], REPLACE, id="preemption that looks like a fault"),
        pytest.param(["READY 1 -", PREEMPTED], REPLACE, id="preemption that is told late"),
        pytest.param(["UNKNOWN - -"], REPLACE, id="failed repair"),
        pytest.param(["REPAIRING - -"] * PATIENCE, REPLACE, id="endless repair"),
        pytest.param(["READY running -"] * PATIENCE, REPLACE, id="silent worker"),
        pytest.param(["OFFLINE - -"] * (PATIENCE + 1), "", id="laptop offline"),
        pytest.param(["READY 75 75"], "start", id="maintenance"),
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


@pytest.mark.parametrize(("states", "status"), [("134 1", 1), ("2 2", 2), ("137 running", 1)])
def test_a_job_that_fails_by_its_own_fault_is_not_retried(act_out, states, status):
    deeds, output = act_out([f"READY {states}", DONE], status=status)
    assert deeds == f"{BEGIN} delete"
    assert "not retried" in output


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
        (["DELETING - -"] * (PATIENCE + 1) + ["ABSENT - -"], ""),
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
        ("134 1 134", "failed"),
        ("running 2", "failed"),
        ("75 2", "failed"),
        ("75 1", "interrupted"),
        ("vanished 1 134", "interrupted"),
        ("0 134", "interrupted"),
        ("stopped 1", "stopped"),
        ("", "silent"),
    ],
)
def test_the_workers_states_tell_a_fault_from_an_interruption(states, verdict):
    command = ["bash", "-c", f'source "$0"; verdict {states}', LAUNCH / "lib/watch.sh"]
    assert subprocess.check_output(command, text=True).strip() == verdict
