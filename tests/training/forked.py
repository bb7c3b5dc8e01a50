"""Trainers forked from one process that has the libraries loaded, so that each starts at once."""

import gc
import multiprocessing.forkserver
import os
import sys
import tempfile
from unittest import mock

import numpy as np

from jaxgan.environment import TENSORFLOW_DEFAULTS
from tests import runs
from tests.data import samples
from tests.training.processes import Watched

_PRELOADED = ["tests.training.impatient", "jaxgan.training.run", "clu.metric_writers"]
_PRELOADED += [
    "jaxgan.tasks.gan.task",
    "jaxgan.data.records.opening",
    "jaxgan.metrics.generative.scorer",
]
_SMALL_GAN = {"data.source": "gs://bucket/records", "batch_size": 8, "model.z_dim": 8}
_SMALL_GAN |= {"model.options.hidden": 8, "penalty.r1": 0.0, "penalty.r2": 0.0}
_SMALL_GAN |= {"eval.samples": 32, "eval.real_samples": 32, "eval.batch_size": 32}
_SMALL_GAN |= {"average.standing_batches": 2, "health.grace_steps": 10**6, "sample_every": 10**6}
_SMALL_GAN |= {"optimizer.schedule": "constant"}  # So that a test can change `steps` midway.


def put_records(gcs, folder):
    rows = samples.labelled(np.random.RandomState(0).randint(3, size=1000))
    gcs.upload_folder(samples.write_shards(folder, rows, [400, 350, 250]), "gs://bucket/records")


def gan_arguments(workdir, settings):
    """A GAN that is quick to trace, on the records in the bucket."""
    config = runs.ROOT / "examples/own_network.py"
    return [f"--config={config}", f"--workdir={workdir}", *runs.flags(_SMALL_GAN | settings)]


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

    gc.freeze()  # Or each collection would copy the parent's memory.
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    sys.argv[1:] = arguments
    impatient.jaxgan.main.main()
