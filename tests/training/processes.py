"""Real trainer processes, on loopback."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time

from tests import runs

PATIENCE = 200


class Watched:
    """A process whose output goes to `_log`. `status(seconds)` waits that long for its end."""

    @property
    def log(self):
        return os.pread(self._log.fileno(), 10**7, 0).decode()

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.status(0.01) is None and time.monotonic() < deadline, self.log

    def ends_with(self, *statuses):
        status = self.status(PATIENCE)
        assert status in statuses, f"Status {status}:\n{self.log}"
        return self.log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.status(PATIENCE)
        self._log.close()


class Trainer(Watched):
    def __init__(self, arguments, devices=2, environment=None, module="jaxgan.main", **options):
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            env=(environment or os.environ) | {"JAX_NUM_CPU_DEVICES": str(devices)},
            cwd=runs.ROOT,
            stdout=self._log,
            stderr=self._log,
            **options,
        )

    def status(self, seconds):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.process.wait(seconds)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def two_hosts(arguments, second_also=(), **options):
    """Each with two devices."""
    flags = [f"--coordinator=127.0.0.1:{free_port()}", "--num_hosts=2"]
    with (
        Trainer([*arguments, *flags, "--host_id=0"], **options) as first,
        Trainer([*arguments, *flags, "--host_id=1", *second_also], **options) as second,
    ):
        yield first, second


def lstm_arguments(source, workdir, overrides):
    settings = runs.TINY_LSTM | {"data.source": source} | overrides
    return ["--config=char_lstm.py", f"--workdir={workdir}", *runs.flags(settings)]


def download(gcs, url, folder):
    for name in gcs.names(url):
        if name and not name.endswith("/"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(gcs.get(f"{url}/{name}"))
    return folder
