"""The one-command form, through the real gcloud, with the workers' commands really run."""

from tests.launch.laptop import JOB, RUN

UNCHECKED = (*RUN, "--skip_checks")
AWKWARD = [
    """--config.eval.prompt=it's  "$HOME" `id` $(id) \\n & ; * ~ é""",
    "--config.data.source",
    "gs://near/my photos/*",
    "--config.note=two\nlines",
    "--config.empty=",
]


def test_a_job_is_checked_started_resumed_after_preemption_and_cleaned_up(laptop, cloud):
    laptop.begin(*RUN, "--spot", "--price_per_hour=9.6", "--", *JOB, *AWKWARD)
    laptop.await_starts(2)
    cloud.preempt()
    laptop.await_starts(4)
    for worker in (0, 1):
        expected = ["-m", "jaxgan.main", "--use_tpu=true", "--price_per_hour=9.6", *JOB, *AWKWARD]
        assert laptop.trainer_arguments(worker) == expected
    laptop.end_trainers(0, 0)
    output = laptop.end(status=0)

    assert cloud.history() == ["POST nodes", "DELETE nodes"] * 2
    for _, _, node in cloud.changes[::2]:
        assert node["acceleratorType"] == "v5litepod-16"
        assert node["runtimeVersion"] == "v2-alpha-tpuv5-lite"
        assert node["schedulingConfig"]["spot"]
        assert node["metadata"]["shutdown-script"].endswith("end_trainers /root /home/*\n")
    assert "train --check --config=configs/wgan.py" in (cloud.folder / "checks").read_text()
    assert output.index("worker 1: training on") < output.rindex("Deleting jaxgan")
    saved = cloud.folder.glob("uploads/near/jaxgan-logs/jaxgan/*/worker-*.log")
    assert [log.read_text().endswith("exit status 0.\n") for log in saved] == [True, True]


def test_a_queued_slice_is_awaited_and_ctrl_c_saves_before_deleting_it(laptop, cloud):
    laptop.begin(*UNCHECKED, "--queued", "--spot", "--autocheckpoint", "--", *JOB)
    laptop.await_starts(2)
    laptop.press_ctrl_c()
    output = laptop.end(status=75)

    assert "jaxgan is WAITING_FOR_RESOURCES" in output
    assert output.index("worker 1: saved a checkpoint") < output.index("Deleting jaxgan")
    assert cloud.history() == ["POST queuedResources", "DELETE queuedResources"]
    assert "spot" in cloud.changes[0][2]
    assert cloud.changes[0][2]["tpu"]["nodeSpec"][0]["node"]["autocheckpointEnabled"]


def test_the_slice_and_the_logs_outlast_an_outage_of_the_bucket(laptop, cloud):
    laptop.begin(*UNCHECKED, "--retries=2", "--", *JOB)
    laptop.await_starts(2)
    cloud.storage_is_out = True
    (cloud.folder / "outage").touch()
    laptop.end_trainers(75, 75)
    laptop.await_starts(4)
    cloud.storage_is_out, cloud.folders = False, ["run/checkpoints/100/"]
    (cloud.folder / "outage").unlink()
    laptop.end_trainers(75, 75)
    laptop.await_starts(6)
    laptop.end_trainers(0, 0)
    output = laptop.end(status=0)

    assert cloud.history() == ["POST nodes", "DELETE nodes"]
    assert "Retry 2 of 2" in output  # The checkpoint showed the first outage to be over.
    assert len(list(cloud.folder.glob("uploads/near/jaxgan-logs/jaxgan/*/worker-*.log"))) == 6


def test_a_slice_is_deleted_after_ctrl_c_in_mid_request_with_the_terminal_closed(laptop, cloud):
    def walk_away():
        laptop.processes[-1].stdout.close()
        laptop.press_ctrl_c()

    cloud.after_creation = walk_away
    laptop.begin(*UNCHECKED, "--", *JOB)
    assert laptop.processes[-1].wait() == 75
    assert cloud.history() == ["POST nodes", "DELETE nodes"]
