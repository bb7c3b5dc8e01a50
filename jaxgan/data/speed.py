"""How many images a second this host can supply from a source: `jaxgan inspect --speed`."""

import time
from typing import Any

from ml_collections import ConfigDict

from jaxgan.data import parallel
from jaxgan.data.batches import training_batches
from jaxgan.data.images import validation
from jaxgan.data.images.decoding import Preprocess
from jaxgan.data.images.image_source import ImageSource
from jaxgan.display.progress import progress_bar

USUAL_SIZE = 128
SAMPLE_BYTES = 2**32  # Indexing all of a large set would take longer than the measurement.
IMAGES_CHECKED = 64
SECONDS = 15
_ROWS = 128  # As a host of a v5e-32 has of SAGAN's batch.


def measure(source: ImageSource, data: ConfigDict, size: int | None = None) -> dict[str, Any]:
    """Times the training pipeline. By default a pack is read at its own size.

    The clock starts before the first read, so that prefetching cannot flatter a slow bucket.
    """
    source = validation.checked(source, data.skip_bad_images)
    size = size or (source.packed.image_size if source.packed else data.image_size)
    resize = source.resize_at(size, data.resize)
    preprocess = Preprocess(size, data.channels or source.channels, resize)
    batches = training_batches(source, preprocess, batch_size=_ROWS, seed=0)
    began, images = time.perf_counter(), 0
    with progress_bar("Timing", None, "images") as bar:
        while (seconds := time.perf_counter() - began) < SECONDS:
            images += len(next(batches)["image"])
            bar.update(_ROWS)
    return {
        "images_per_second": images / seconds,
        "image_size": size,
        "resize": resize,
        "threads": parallel.cpu_threads(),
    }
