"""Batches of uint8 images for one host."""

import itertools
from collections.abc import Iterator

import numpy as np

from jaxgan.data import arrays, order
from jaxgan.data.decoding import Preprocess
from jaxgan.data.image_source import ImageSource

Batch = dict[str, np.ndarray]


def training_batches(
    source: ImageSource,
    preprocess: Preprocess,
    *,
    batch_size: int,
    seed: int,
    start: int = 0,
    host: int = 0,
    hosts: int = 1,
    in_memory: bool = False,
) -> Iterator[Batch]:
    """Without end: this host's rows of global batches `start`, `start + 1` and so on."""
    windows = order.training_windows(
        len(source),
        batch_size=batch_size,
        run_length=source.reader.run_length,
        seed=seed,
        start=start,
        host=host,
        hosts=hosts,
    )
    rows = order.rows_per_host(batch_size, hosts)
    labels = _labels(source)
    if in_memory:
        source = arrays.decoded(source, preprocess)
    ready = _preprocessed(source, preprocess)
    if ready is not None:
        for indices in order.regroup(windows, rows):
            yield {"image": ready[source.positions[indices]], "label": labels[indices]}
    else:
        windows, to_read = itertools.tee(windows)
        images = source.map(preprocess, to_read)
        for indices in order.regroup(windows, rows):
            yield {"image": np.stack([next(images) for _ in indices]), "label": labels[indices]}


def evaluation_batches(
    source: ImageSource, preprocess: Preprocess, *, batch_size: int, host: int = 0, hosts: int = 1
) -> Iterator[Batch]:
    """One pass in order, in equally many full batches on every host. "mask" marks real rows."""
    batches = order.evaluation_rows(len(source), batch_size=batch_size, host=host, hosts=hosts)
    rows = order.rows_per_host(batch_size, hosts)
    labels = _labels(source)
    images = source.map(preprocess, batches)
    for indices in batches:
        image = np.zeros((rows, *preprocess.shape), np.uint8)
        label = np.zeros((rows, *labels.shape[1:]), np.int32)
        for row in range(len(indices)):
            image[row] = next(images)
        label[: len(indices)] = labels[indices]
        yield {"image": image, "label": label, "mask": np.arange(rows) < len(indices)}


def _labels(source: ImageSource) -> np.ndarray:
    return np.zeros(len(source), np.int32) if source.labels is None else source.labels


def _preprocessed(source: ImageSource, preprocess: Preprocess) -> np.ndarray | None:
    reader = source.reader
    return reader.preprocessed(preprocess) if isinstance(reader, arrays.ArrayReader) else None
