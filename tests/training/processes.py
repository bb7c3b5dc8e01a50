"""Real trainer processes, on loopback."""

import atexit
import contextlib
import os
import runpy
import socket
import subprocess
import sys
import tempfile
import time

from tests import forking, runs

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
    """`python -m MODULE ARGUMENTS`, in a process that has the libraries loaded."""

    def __init__(self, arguments, devices=2, environment=None, module="jaxgan.main"):
        self._log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        variables = dict(environment or os.environ) | {"JAX_NUM_CPU_DEVICES": str(devices)}
        self._start([module, *map(str, arguments)], variables)

    def _start(self, words, variables):
        self.process = forking.context().Process(
            target=_run, args=(words, variables, self._log.name)
        )
        self.process.start()

    def status(self, seconds):
        self.process.join(seconds)
        return self.process.exitcode

    def send(self, number):
        os.kill(self.process.pid, number)


def _run(words, variables, log):
    forking.enter(variables)
    os.chdir(runs.ROOT)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    sys.argv[:] = words
    try:
        runpy.run_module(words[0], run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # There the hosts take leave of each other, which a fork skips.


class FreshTrainer(Trainer):
    """A new interpreter, for a test of what happens as one starts or ends."""

    def _start(self, words, variables):
        streams = {"stdout": self._log, "stderr": self._log}
        command = [sys.executable, "-m", *words]
        self.process = subprocess.Popen(command, env=variables, cwd=runs.ROOT, **streams)

    def status(self, seconds):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.process.wait(seconds)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def two_hosts(arguments, second_also=(), kind=Trainer, **options):
    """Each with two devices."""
    flags = [f"--coordinator=127.0.0.1:{free_port()}", "--num_hosts=2"]
    with (
        kind([*arguments, *flags, "--host_id=0"], **options) as first,
        kind([*arguments, *flags, "--host_id=1", *second_also], **options) as second,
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
