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


class Trainer:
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

    @property
    def log(self):
        return os.pread(self._log.fileno(), 10**7, 0).decode()

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.01)

    def ends_with(self, *statuses):
        assert self.process.wait(PATIENCE) in statuses, self.log
        return self.log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._log.close()


@contextlib.contextmanager
def two_hosts(arguments, second_also=(), **options):
    """Each with two devices."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        flags = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--num_hosts=2"]
    with (
        Trainer([*arguments, *flags, "--host_id=0"], **options) as first,
        Trainer([*arguments, *flags, "--host_id=1", *second_also], **options) as second,
    ):
        yield first, second


def lstm_arguments(source, workdir, overrides):
    settings = runs.TINY_LSTM | {"data.source": source} | overrides
    return ["--config=char_lstm.py", f"--workdir={workdir}", *runs.flags(settings)]
