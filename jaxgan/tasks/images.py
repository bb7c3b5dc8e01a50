"""How the tasks that train on images read them, and describe them to the user."""

import functools
import logging
from collections.abc import Iterator

import jax
from ml_collections import ConfigDict

from jaxgan.data.batches import require_room_in_memory, training_batches
from jaxgan.data.images.decoding import Preprocess
from jaxgan.data.images.folders import FileReader
from jaxgan.data.sources import ImageSource
from jaxgan.tasks.base import Batch, Facts

_log = logging.getLogger(__name__)


def facts_of(source: ImageSource, config: ConfigDict) -> Facts:
    """What every task records of its images."""
    data = config.data
    facts: Facts = {"channels": data.channels or source.channels, "fingerprint": source.fingerprint}
    if isinstance(source.reader, FileReader):  # Its fingerprint covers only some files' content.
        facts["contents"] = source.reader.contents_digest
    if source.packed and source.packed.image_size == data.image_size:
        facts["packed_resize"] = source.packed.resize
        if source.packed.resize != data.resize:
            _warn_of_other_resize(source.name, source.packed.resize, data.resize)
    if data.in_memory:
        require_room_in_memory(source, preprocess_for(config, facts))
    return facts


@functools.cache  # A job may open its data several times.
def _warn_of_other_resize(name: str, packed: str, configured: str) -> None:
    _log.warning(
        f"{name} was packed with the {packed} resize, so this run uses that for all its images, "
        f"and not config.data.resize={configured}. To have that, pack with --resize {configured}."
    )


def preprocess_for(config: ConfigDict, facts: Facts) -> Preprocess:
    resize = facts.get("packed_resize", config.data.resize)
    return Preprocess(config.data.image_size, facts["channels"], resize)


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


def describe_training_images(config: ConfigDict, facts: Facts) -> str:
    count = len(facts["class_names"])
    classes = f"with {count:,} flags" if facts.get("multi_label") else f"of {count:,} classes"
    colour = "grey" if facts["channels"] == 1 else "colour"
    return (
        f"{facts['examples']:,} {colour} images {classes if count else 'without classes'} "
        f"at {config.data.image_size} px, from {config.data.source}"
    )


def describe_scored_images(source: ImageSource, most: int = 0) -> str:
    """`most` is the number of images that are drawn from the source; 0 means all."""
    some = f"{most:,} of the " if 0 < most < len(source) else ""
    split = f" (split {source.split})" if source.split else ""
    return f"{some}{len(source):,} images of {source.name}{split}"
