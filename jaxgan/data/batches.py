"""Batches of uint8 images, with their labels, for one host."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from jaxgan.data import order
from jaxgan.data.images import arrays
from jaxgan.data.images.image_source import BatchRequest, ImageSource
from jaxgan.data.images.resizing import Preprocess
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.settings.images import size_in_words

Batch = dict[str, np.ndarray]

_MOST_DECODED_BYTES = 2**32
_ROWS_DECODED_AT_ONCE = 64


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
    """This host's rows of global batch number `start`, and of all later ones."""
    rows, shuffle = order.rows_per_host(batch_size, hosts), source.shuffle

    def windows(first: int) -> Iterator[np.ndarray]:
        return order.training_windows(
            len(source),
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            start=start + first,
            host=host,
            hosts=hosts,
        )

    labels = _labels(source)
    if in_memory:
        source = _decoded(source, preprocess)
    elif isinstance(source.reader, arrays.ArrayReader) and not source.half:
        source = dataclasses.replace(source, reader=source.reader.preprocessed(preprocess))
    window_size = rows * shuffle.batches_per_window(len(source), batch_size)
    for indices, images in read(source, preprocess, windows, rows, window_size):
        yield {"image": images, "label": labels[indices]}


def evaluation_batches(
    source: ImageSource, preprocess: Preprocess, *, batch_size: int, host: int = 0, hosts: int = 1
) -> Iterator[Batch]:
    """One pass in order, in equally many full batches on every host. "mask" marks real rows."""
    shares = order.evaluation_rows(len(source), batch_size=batch_size, host=host, hosts=hosts)
    rows, labels = order.rows_per_host(batch_size, hosts), _labels(source)
    found = read(source, preprocess, lambda first: shares[first:], rows)
    nothing = np.zeros(0, np.int64), np.zeros((0, *preprocess.shape), np.uint8)
    for _ in shares:
        indices, images = next(found, nothing)
        real = {"image": images, "label": labels[indices], "mask": np.ones(len(indices), bool)}
        yield {key: _padded(array, rows) for key, array in real.items()}


def read(
    source: ImageSource,
    preprocess: Preprocess,
    windows: Callable[[int], Iterable[np.ndarray]],
    rows: int,
    window_size: int = 0,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The indices and the images of each batch. `windows(n)` gives the order from batch `n` on."""
    stream, preprocess = None, source.own(preprocess)
    for number, indices in enumerate(order.regroup(windows(0), rows)):
        stream = stream or source.reader.batches(
            BatchRequest(source.positions, windows(number), preprocess, rows, window_size)
        )
        try:
            images = next(stream)
        except Exception as error:
            if not _may_be_a_bad_example(error):
                raise
            # TensorFlow does not say which example failed. Decoding them in Python names it, or
            # else gives the batch, since Pillow reads some files that TensorFlow refuses.
            images, stream = np.stack(list(source.map(preprocess, indices))), None
        yield indices, images


def require_room_in_memory(source: ImageSource, preprocess: Preprocess) -> None:
    """Refuses `data.in_memory` for a source that is too large once decoded."""
    size = len(source) * int(np.prod(preprocess.shape))
    if size > _MOST_DECODED_BYTES:
        raise UserError(
            f"{source.name} would take {size / 2**30:,.1f} GiB of memory at "
            f"{size_in_words(preprocess.shape)}, and the limit is {_MOST_DECODED_BYTES // 2**30}. "
            "Add --config.data.in_memory=false; "
            "`jaxgan pack` then makes the images quick to read."
        )


def _decoded(source: ImageSource, preprocess: Preprocess) -> ImageSource:
    """The same examples, read and preprocessed once and for all."""
    require_room_in_memory(source, preprocess)
    everything, rows = np.arange(len(source)), _ROWS_DECODED_AT_ONCE
    decoded = np.empty((len(source), *preprocess.shape), np.uint8)
    with progress_bar("Decoding", len(source), "images") as bar:
        for indices, images in read(source, preprocess, lambda n: [everything[n * rows :]], rows):
            decoded[indices] = images
            bar.update(len(indices))
    reader = arrays.ArrayReader(source.name, decoded)
    return dataclasses.replace(source, reader=reader, positions=everything, half="")


def _may_be_a_bad_example(error: Exception) -> bool:
    import tensorflow as tf

    outage = isinstance(error, tf.errors.UnavailableError | tf.errors.AbortedError)
    return isinstance(error, tf.errors.OpError) and not outage


def _padded(array: np.ndarray, rows: int) -> np.ndarray:
    return np.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1))


def _labels(source: ImageSource) -> np.ndarray:
    return np.zeros(len(source), np.int32) if source.labels is None else source.labels
