"""Trainers forked from one process that has the libraries loaded, so that each starts at once."""

import multiprocessing.forkserver
import os
import sys
import tempfile
from unittest import mock

from jaxgan.environment import TENSORFLOW_DEFAULTS
from tests.training.processes import Watched

_PRELOADED = ["tests.training.impatient", "jaxgan.training.run", "clu.metric_writers"]


def prepare(environment):
    """Call it once in a process, since clients read their variables as they load."""
    multiprocessing.forkserver.set_forkserver_preload(_PRELOADED)
    quiet = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
    hasty = {"GCS_RETRY_CONFIG_INIT_DELAY_TIME_US": "0"}  # Any more adds up to a second a retry.
    with mock.patch.dict(os.environ, TENSORFLOW_DEFAULTS | environment | quiet | hasty):
        multiprocessing.forkserver.ensure_running()


class Trainer(Watched):
    def __init__(self, arguments):
        self._log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        context = multiprocessing.get_context("forkserver")
        self.process = context.Process(target=_train, args=(arguments, self._log.name))
        self.process.start()

    def status(self, seconds):
        self.process.join(seconds)
        return self.process.exitcode


def _train(arguments, log):
    from tests.training import impatient

    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    sys.argv[1:] = arguments
    impatient.jaxgan.main.main()
