"""A small GAN on records in the loopback bucket, for tests that end its trainer many times."""

import numpy as np

from tests import runs
from tests.data import samples
from tests.training.processes import Trainer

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


def trainer(arguments, environment, devices=2):
    return Trainer(arguments, devices, environment, module="tests.training.impatient")
