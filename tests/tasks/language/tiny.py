"""A language task small enough to compile in a moment."""

import jax
import numpy as np

from jaxgan.devices import Devices
from jaxgan.settings import language
from jaxgan.tasks.language.task import LanguageTask

VERSE = "the quick brown fox jumps over the lazy dög.\n"
VOCABULARY = "".join(sorted(set(VERSE)))


def tiny_config(changes=()):
    config = language.defaults()
    sizes = {"batch_size": 8, "data.window": 12, "model.units": 32}
    config.update_from_flattened_dict(sizes | dict(changes))
    language.check(config)
    return config


def tiny_task(changes=(), vocabulary=VOCABULARY, devices=1):
    facts = {"vocabulary": vocabulary}
    return LanguageTask(tiny_config(changes), facts, Devices.of(jax.devices()[:devices]))


def seeded_weights(network, scale=0.3):
    """Large enough for every gate, and the memory, to matter."""
    shapes = jax.eval_shape(network.init, jax.random.key(0), np.zeros((1, 1), np.int32))
    generator = np.random.default_rng(0)
    return jax.tree.map(lambda x: generator.normal(0, scale, x.shape).astype(x.dtype), shapes)


def seeded_batch(rows=8, vocabulary_size=None):
    ids = np.random.default_rng(1).integers(vocabulary_size or len(VOCABULARY), size=(rows, 13))
    return {"source": ids[:, :-1].astype(np.int32), "target": ids[:, 1:].astype(np.int32)}


def assert_trees_close(found, expected, atol):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=atol), found, expected)
