"""Phrases that tell the user which images a run trains on and is scored against."""

from ml_collections import ConfigDict

from jaxgan.data.sources import ImageSource
from jaxgan.tasks.base import Facts


def training_images(config: ConfigDict, facts: Facts) -> str:
    count = len(facts["class_names"])
    classes = f"with {count:,} flags" if facts.get("multi_label") else f"of {count:,} classes"
    colour = "grey" if facts["channels"] == 1 else "colour"
    return (
        f"{facts['examples']:,} {colour} images {classes if count else 'without classes'} "
        f"at {config.data.image_size} px, from {config.data.source}"
    )


def scored_images(source: ImageSource, most: int = 0) -> str:
    """`most` is the number of images that are drawn from the source; 0 means all."""
    some = f"{most:,} of the " if 0 < most < len(source) else ""
    split = f" (split {source.split})" if source.split else ""
    return f"{some}{len(source):,} images of {source.name}{split}"
