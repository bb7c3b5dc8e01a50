"""What the launcher says of the cost, and of the idle guard's right to end it."""

import pytest

from tests.launch.laptop import JOB
from tests.launch.mock_cloud import ACCOUNT

OWN = "own@some-project.iam.gserviceaccount.com"


def test_a_job_that_ends_at_max_hours_is_priced_and_its_slice_deleted(act_out):
    story = [*["READY running running"] * 3, "READY 0 0"]
    options = ("--price_per_hour=38.40", "--poll_seconds=1800")
    deeds, output = act_out(story, *options, job=(*JOB, "--config.max_hours=1.25"), status=0)
    assert deeds == "create setup start delete"
    assert output.index("training to 48.00") < output.index("Requesting")
    assert "step 1 (0.00 spent)" in output
    assert "cost about 57.60" in output


def binding(role, account, **more):
    return {"role": role, "members": ["user:me@example.com", f"serviceAccount:{account}"], **more}


@pytest.mark.parametrize(
    ("bindings", "flags", "words"),
    [
        ([binding("roles/tpu.admin", OWN)], [f"--create_flag=--service-account={OWN}"], ""),
        (
            [
                binding("roles/tpu.viewer", ACCOUNT),
                binding("roles/tpu.admin", "2" + ACCOUNT),
                binding("roles/editor", ACCOUNT, condition={"title": "t", "expression": "false"}),
            ],
            [],
            "the idle guard may not delete jaxgan",
        ),
        (None, [], "cannot tell whether"),
    ],
)
def test_a_guard_without_the_right_to_delete_is_reported(laptop, cloud, bindings, flags, words):
    cloud.bindings = bindings
    output = laptop.run("check", "--skip_checks", *flags, "--", *JOB)
    grant = f"some-project --member=serviceAccount:{ACCOUNT} --role=roles/tpu.admin"
    assert words in output
    assert ("WARNING" in output) == (grant in output) == bool(words)


def test_the_guard_is_checked_before_any_slice_is_requested(bare_laptop):
    for command in ("create", "selftest", "run"):
        output = bare_laptop.run(command, "--tpu=v5e-16", "--dry_run", "--", *JOB)
        assert output.index("project-info describe") < output.index("tpu-vm create")
