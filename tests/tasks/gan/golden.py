"""TF-GAN's small SAGAN, and what it computed."""

import numpy as np

from jaxgan.exports import tfgan
from jaxgan.settings import gan, loading
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.workdir import arrays
from tests import runs

FOLDER = runs.ROOT / "tests/golden"


def read(name, prefix):
    with np.load(FOLDER / f"sagan_small{name}.npz") as file:
        return {key.removeprefix(prefix): file[key] for key in file if key.startswith(prefix)}


INPUTS = read("", "in/")
VARIABLES = read("", "var/")
OUTPUTS = read("_out", "out/")


def task(overrides):
    sizes, facts = tfgan.infer_sizes(VARIABLES)
    config = gan.defaults()
    loading.customise(config, sizes | overrides)
    return GanTask(config, facts, runs.first_devices(1))


def state(task, variables):
    return arrays.unflatten(task.state_shapes, tfgan.convert(variables, task))


def errors(ours, theirs):
    """For each array of `ours` that TensorFlow has, the difference from TensorFlow's."""
    found = {}
    for name, array in arrays.flatten(ours).items():
        if ".history." not in name and (key := tfgan.tf_name(name)) in theirs:
            wanted = theirs[key].T if "embedding_map" in key else theirs[key]
            found[key] = np.asarray(array) - wanted.reshape(array.shape)
    return found
