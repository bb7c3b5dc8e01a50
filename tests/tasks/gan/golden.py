"""TF-GAN's small SAGAN and what it computed, and measures that all the parity tests share."""

import jax
import numpy as np

from jaxgan.imports import tfgan
from jaxgan.settings import gan, loading
from jaxgan.tasks.gan.fakes import Pair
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


def loss(step, player, state, real, fake, critic_params=None):
    """What `Step` makes of these very images, with other parameters for the critic if given."""
    if critic_params:
        state = state | {"critic": state["critic"].replace(params=critic_params)}
    return getattr(step, f"{player}_loss")(state, Pair(real, fake, jax.random.key(0)))


def errors(ours, theirs):
    """For each array of `ours` that TensorFlow has, the difference from TensorFlow's."""
    found = {}
    for name, array in arrays.flatten(ours).items():
        if ".history." not in name and (key := tfgan.tf_name(name)) in theirs:
            wanted = theirs[key].T if "embedding_map" in key else theirs[key]
            found[key] = np.asarray(array) - wanted.reshape(array.shape)
    return found


def gradient_error(ours, theirs):
    """The worst array's error, over its norm plus a thousandth of the whole gradient's."""
    norm = np.linalg.norm
    floor = 1e-3 * norm([norm(each) for each in jax.tree.leaves(theirs)])
    return max(
        jax.tree.leaves(jax.tree.map(lambda a, b: norm(a - b) / (norm(b) + floor), ours, theirs))
    )


def parameter_counts(name, overrides, classes=0):
    """The generator's and the critic's, for colour images."""
    facts = {"class_names": list(map(str, range(classes))), "channels": 3}
    state = GanTask(loading.load_config(name, overrides), facts, runs.first_devices(1)).state_shapes
    return tuple(
        sum(each.size for each in jax.tree.leaves(state[player].params))
        for player in ("generator", "critic")
    )
