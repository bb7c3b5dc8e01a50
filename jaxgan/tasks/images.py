"""How the tasks that train on images read them."""

from collections.abc import Iterator

import jax
from ml_collections import ConfigDict

from jaxgan.data.batches import training_batches
from jaxgan.data.decoding import Preprocess
from jaxgan.data.sources import ImageSource
from jaxgan.tasks.base import Batch, Facts


def preprocess_for(config: ConfigDict, facts: Facts) -> Preprocess:
    return Preprocess(config.data.image_size, facts["channels"], config.data.resize)


def host_batches(
    source: ImageSource, config: ConfigDict, facts: Facts, start: int
) -> Iterator[Batch]:
    """This host's rows of global batch number `start`, and of all later ones."""
    return training_batches(
        source,
        preprocess_for(config, facts),
        batch_size=config.batch_size,
        seed=config.seed,
        start=start,
        host=jax.process_index(),
        hosts=jax.process_count(),
        in_memory=config.data.in_memory,
    )
