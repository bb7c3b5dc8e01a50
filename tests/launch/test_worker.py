"""worker.sh by itself, in a scratch home."""

import os
import shutil
import subprocess
import tarfile

import pytest

from tests.launch.laptop import LAUNCH, STUBS, wait_until

pytestmark = pytest.mark.skipif(not shutil.which("flock"), reason="needs Linux, as workers have")


@pytest.fixture
def worker(cloud):
    cloud.add_node()
    home = cloud.home(0)
    with tarfile.open(home / "jaxgan.tar.gz", "w:gz") as archive:
        for name in ("constraints.txt", "jaxgan/version.py"):
            archive.add(LAUNCH.parent / name, name)
    environment = {"HOME": home, "HOSTNAME": home.name, "SLICE": cloud.folder, "STUBS": STUBS}
    environment["PATH"] = f"{STUBS}/worker:{os.environ['PATH']}"

    def worker(*arguments, status=0):
        command = ["bash", LAUNCH / "worker.sh", *arguments]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == status, result
        return result.stdout

    return worker


@pytest.fixture
def busy_worker(worker, cloud):
    worker("setup")
    worker("start", "first", "gs://near/logs")
    wait_until((cloud.folder / "starts").exists)
    return worker


def state(worker, stall_minutes=60):
    return worker("report", str(stall_minutes)).split("|")[2]


def test_a_failed_installation_shows_why_and_does_not_pass_for_a_good_one(worker, cloud):
    (cloud.folder / "broken-index").touch()
    assert "worker 0: error: No solution found" in worker("setup", status=1)
    assert not (cloud.home(0) / ".jaxgan/code").exists()


def test_a_running_job_is_neither_doubled_nor_given_other_code(busy_worker, cloud):
    busy_worker("start", "first", "gs://near/logs")
    assert "already running" in busy_worker("start", "second", "gs://near/logs", status=1)
    assert "A job is running" in busy_worker("setup", status=1)
    assert len((cloud.folder / "starts").read_text().split()) == 1


def test_stop_waits_for_the_save_and_keeps_the_log(busy_worker, cloud):
    busy_worker("stop")
    assert state(busy_worker) == "stopped"
    kept = cloud.folder / "uploads/near/logs/first/worker-0.log"
    assert kept.read_text().endswith("saved a checkpoint\nThe trainer ended with exit status 75.\n")


def test_a_trainer_that_logs_nothing_is_reported_quiet(busy_worker, cloud):
    assert state(busy_worker) == "running"
    log = cloud.home(0) / ".jaxgan/job/log"
    os.utime(log, (log.stat().st_mtime - 2 * 3600,) * 2)
    states = [state(busy_worker, minutes) for minutes in (60, 180, 0)]
    assert states == ["quiet", "running", "running"]


def test_a_job_lost_to_a_reboot_is_reported_and_can_start_again(busy_worker, cloud):
    cloud.kill_jobs()
    wait_until(lambda: state(busy_worker) == "vanished")
    busy_worker("start", "second", "gs://near/logs")
    wait_until(lambda: len((cloud.folder / "starts").read_text().split()) == 2)
    assert state(busy_worker) == "running"


def test_a_shutdown_waits_for_the_save_and_is_not_taken_for_a_persons_stop(busy_worker, cloud):
    script = 'source "$0"; end_trainers "$@"'
    homes = cloud.home(1), cloud.home(0)
    subprocess.run(["bash", "-c", script, LAUNCH / "shutdown.sh", *homes], check=True)
    assert state(busy_worker) == "75"


def test_the_selftest_runs_in_the_installed_python_but_not_beside_a_job(busy_worker, cloud):
    assert "A job is running" in busy_worker("selftest", status=1)
    busy_worker("stop")
    assert "passed" in busy_worker("selftest", "--json")
    assert (cloud.home(0) / "arguments").read_text() == "-m\0jaxgan\0selftest\0--json\0"
