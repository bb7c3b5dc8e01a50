"""The tf.data pipeline that turns records or image files, local or on gs://, into batches.

`order.py` says which examples come when. The pipeline neither shuffles nor filters, so it has no
state to save, and it gives the same batches on any number of hosts.
"""

import atexit
import contextlib
import itertools
import traceback
import weakref
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from jaxgan.data import parallel

Dataset: TypeAlias = tf.data.Dataset
# Examples that are read together. "place" is where each example comes among what is read. The
# arrays in `_FOR_READING` say what to read, and all others have a row for each example.
Window = dict[str, Any]
Read = Callable[[Window], tuple[tf.Tensor, Window]]
Decode = Callable[[tf.Tensor, Window], tf.Tensor]  # From what was read, and some of its examples.

_FOR_READING = ("path", "span")
_DECODED_AT_ONCE = 16
_PREFETCHED_BATCHES = 2
_REQUESTS_PER_WINDOW = 16
# No function here has Python control flow on tensors, so AutoGraph would only slow the start.
no_autograph = tf.autograph.experimental.do_not_convert


def batches(
    windows: Iterator[Window], read: Read, decode: Decode, *, rows: int, ahead: int
) -> Generator[np.ndarray, None, None]:
    """Reads, decodes, batches and prefetches. `ahead` windows are being read at any time."""
    # A parallel map keeps batches ready as `prefetch` does, but it does not report "starvation"
    # when one waits through a compilation.
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    return _iterate(
        _from_python(windows)
        .map(no_autograph(read), num_parallel_calls=ahead, deterministic=True)
        .flat_map(_split_window)
        .map(no_autograph(decode), num_parallel_calls=parallel.cpu_threads(), deterministic=True)
        .rebatch(rows)
        .map(
            no_autograph(lambda batch: batch),
            num_parallel_calls=_PREFETCHED_BATCHES,
            deterministic=True,
        )
        .with_options(options)
    )


@no_autograph
def _split_window(contents: tf.Tensor, window: Window) -> Dataset:
    """A few examples at a time, each time with the whole of `contents`, which is not copied."""
    examples = {key: rows for key, rows in window.items() if key not in _FOR_READING}
    some = Dataset.from_tensor_slices(examples).batch(_DECODED_AT_ONCE)
    return Dataset.zip(Dataset.from_tensors(contents).repeat(), some)


def read_spans(paths: tf.Tensor, spans: tf.Tensor, remote: bool) -> tf.Tensor:
    """The records of several spans, end to end. It fails if any is missing."""
    each = Dataset.from_tensor_slices((paths, spans))
    if remote:  # A span is fetched whole, in one request, beside the window's other spans.
        records = each.interleave(
            no_autograph(lambda path, span: read_span(path, span, span[1]).batch(span[2])),
            cycle_length=_REQUESTS_PER_WINDOW,
            num_parallel_calls=_REQUESTS_PER_WINDOW,
            deterministic=True,
        ).unbatch()
    else:
        records = each.flat_map(read_span)
    return records.batch(tf.reduce_sum(spans[:, 2]), drop_remainder=True).get_single_element()


@no_autograph
def read_span(path: tf.Tensor, span: tf.Tensor, buffer_bytes: Any = 0) -> Dataset:
    """A span is a byte offset, a byte length and a count of records."""
    # The public TFRecordDataset does not pass on this op's offsets.
    variant = tf.raw_ops.TFRecordDatasetV2(
        filenames=path, compression_type="", buffer_size=buffer_bytes, byte_offsets=span[0]
    )
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string)).take(span[2])


def read_files(window: Window) -> tuple[tf.Tensor, Window]:
    paths = Dataset.from_tensor_slices(window["path"])
    contents = paths.map(tf.io.read_file, _REQUESTS_PER_WINDOW, deterministic=True)
    return contents.batch(tf.size(window["path"], tf.int64)).get_single_element(), window


def undecoded(contents: tf.Tensor, examples: Window) -> tf.Tensor:
    return tf.gather(contents, examples["place"])


def hashes(records: tf.Tensor) -> tf.Tensor:
    """Hashes that show whether each record is still the one that was indexed."""
    return tf.strings.to_hash_bucket_fast(records, 2**63 - 1)


def _from_python(windows: Iterator[Window]) -> Dataset:
    first = next(windows)
    signature = {
        key: tf.TensorSpec([None, *array.shape[1:]], tf.as_dtype(array.dtype))
        for key, array in first.items()
    }
    # `from_generator` never frees its function, so that hands the iterator over only once.
    waiting = [itertools.chain([first], windows)]
    return Dataset.from_generator(waiting.pop, output_signature=signature)


def _iterate(dataset: Dataset) -> Generator[np.ndarray, None, None]:
    """Closing the generator ends the pipeline's threads."""

    def elements() -> Generator[np.ndarray, None, None]:
        try:
            yield from dataset.as_numpy_iterator()
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # They would keep the threads running.
            raise

    _running.add(generator := elements())
    return generator


_running: weakref.WeakSet[Generator] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """A pipeline that calls Python while the interpreter shuts down hangs the process."""
    for generator in list(_running):
        with contextlib.suppress(ValueError):  # Another thread is inside it, and will close it.
            generator.close()
