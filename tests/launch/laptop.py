"""The user's machine: runs the launch scripts against a mock cloud."""

import contextlib
import os
import pathlib
import signal
import subprocess
import time

from tests import offline
from tests.launch.mock_cloud import ZONE

LAUNCH = pathlib.Path(__file__).parents[2] / "launch"
STUBS = pathlib.Path(__file__).parent / "stubs"
JOB = ("--config=configs/wgan.py", "--workdir=gs://near/run")
RUN = ("run", "--tpu=v5e-16", "--poll_seconds=0")
DEADLINE = 300  # Seconds. Only a hang comes near it.


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


class Laptop:
    def __init__(self, cloud, home):
        self.cloud = cloud
        self.processes = []
        address = f"127.0.0.1:{cloud.server_port}"
        self.environment = os.environ | offline.cloud_variables(address)
        self.environment |= {
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE": f"http://{address}/storage/v1/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDRESOURCEMANAGER": f"http://{address}/",
            "CLOUDSDK_CONFIG": f"{home}/gcloud",
            "CLOUDSDK_CORE_PROJECT": "some-project",
            "CLOUDSDK_COMPUTE_ZONE": ZONE,
            "HOME": str(home),
            "PATH": f"{STUBS}/laptop:{os.environ['PATH']}",
            "SLICE": str(cloud.folder),
            "STUBS": str(STUBS),
        }
        self.environment.pop("SSH_AUTH_SOCK", None)

    def begin(self, *arguments, script="pod.sh"):
        self.processes.append(
            subprocess.Popen(
                [LAUNCH / script, *arguments],
                env=self.environment,
                cwd=self.cloud.folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
                # A suite run in the background inherits an ignored SIGINT, which bash cannot trap.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        )

    def end(self, status):
        """Waits for the latest script, checks its exit status and returns what it printed."""
        output, _ = self.processes[-1].communicate(timeout=DEADLINE)
        assert self.processes[-1].returncode == status, output
        return output

    def run(self, *arguments, status=0, script="pod.sh"):
        self.begin(*arguments, script=script)
        return self.end(status)

    def press_ctrl_c(self):
        os.killpg(self.processes[-1].pid, signal.SIGINT)

    def deeds(self):
        """What the stand-in for gcloud was asked to change, in order."""
        record = self.cloud.folder / "deeds"
        return " ".join(record.read_text().split()) if record.exists() else ""

    def starts(self):
        record = self.cloud.folder / "starts"
        return len(record.read_text().split()) if record.exists() else 0

    def await_starts(self, count):
        wait_until(lambda: self.starts() >= count or self.processes[-1].poll() is not None)
        assert self.starts() == count, self.processes[-1].communicate(timeout=DEADLINE)[0]

    def end_trainers(self, *statuses):
        for worker, status in enumerate(statuses):
            (self.cloud.home(worker) / "exit-with").write_text(str(status))

    def trainer_arguments(self, worker):
        return (self.cloud.home(worker) / "arguments").read_text().split("\0")[:-1]

    def shut_down(self):
        for process in self.processes:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            process.stdout.close()
