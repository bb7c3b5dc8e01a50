"""Writing a data set as shuffled, sharded records at one size, in a folder that TFDS opens."""

import dataclasses
import io
import itertools
import logging
import math
import os
import re
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from ml_collections import ConfigDict

from jaxgan.data import batches, order, pack_metadata, parallel, sources
from jaxgan.data.images import quick_jpeg
from jaxgan.data.images.image_source import ImageSource
from jaxgan.data.images.resizing import Preprocess
from jaxgan.display import pictures
from jaxgan.display.progress import progress_bar
from jaxgan.errors import Unavailable, UserError
from jaxgan.io import storage

_log = logging.getLogger(__name__)

_NAME = "packed"
_SHARD_BYTES = 2**27
_SHUFFLE_ROWS = 256
_ROWS_AT_ONCE = 32
_JPEG_QUALITY = 95
_OWN_FILE = re.compile(
    rf"{_NAME}-\w+\.tfrecord-\d+-of-\d+|(dataset_info|features)\.json|label\.labels\.txt"
)


def other_splits(source: ImageSource, data: ConfigDict) -> dict[str, ImageSource]:
    """The data set's splits beside `source`, in its classes and under names that TFDS takes."""
    others: dict[str, ImageSource] = {}
    for split in sorted(set(source.splits) - {source.split}):
        try:
            other = sources.open_source(source.name, data, split)
            if other.labels is not None and other.multi_label != source.multi_label:
                raise UserError("Its labels are of another kind than the training split's.")
            if source.labels is not None:
                other = other.with_classes(source.class_names)
        except Unavailable:
            raise
        except UserError as error:
            _log.warning("The split %r is left out of the pack. %s", split, error)
            continue
        name = re.sub(r"\W", "_", split, flags=re.ASCII)
        while name in ("all", "train", *others):
            name += "_"
        others[name] = other
    return others


def pack(
    source: ImageSource,
    folder: str,
    preprocess: Preprocess,
    *,
    encoding: str = "png",
    seed: int = 0,
    others: Mapping[str, ImageSource] | None = None,
) -> int:
    """Packs `source`, shuffled, as the split "train", and `others` in their own order.

    Returns the bytes written. The folder is marked unfinished until the very last write.
    """
    pack_metadata.check_destination(folder)
    height, width, _ = preprocess.shape
    metadata = pack_metadata.PackMetadata(
        image_size=height,
        image_width=0 if width == height else width,
        resize=source.resize_at((height, width), preprocess.resize),
        fit=source.fit_at((height, width), preprocess.fit),
        class_names=list(source.class_names),
        named=source.classes.named,
        source_fingerprint=source.fingerprint,
    )
    pack_metadata.write(folder, metadata, finished=False)
    for name in filter(_OWN_FILE.fullmatch, storage.children(folder)):
        tf.io.gfile.remove(f"{folder}/{name}")

    splits = []
    for name, split in {"train": source, **(others or {})}.items():
        examples = _examples(split, preprocess, encoding, seed if name == "train" else None)
        records = (_record(split, source, *example) for example in examples)
        splits.append(_write_split(folder, name, records, len(split), preprocess))
    _write_metadata(source, folder, preprocess, encoding, splits)
    pack_metadata.write(folder, metadata, finished=True)
    return sum(int(split.num_bytes) for split in splits)


def _write_split(
    folder: str, name: str, records: Iterator[bytes], count: int, preprocess: Preprocess
) -> tfds.core.SplitInfo:
    shards = min(count, math.ceil(count * math.prod(preprocess.shape) / _SHARD_BYTES))
    lengths = [len(part) for part in np.array_split(np.arange(count), shards)]
    written = 0
    with progress_bar(f"Packing {name}", count, "image") as bar:
        for shard, length in enumerate(lengths):
            path = f"{folder}/{_NAME}-{name}.tfrecord-{shard:05}-of-{shards:05}"
            with tf.io.TFRecordWriter(os.fsencode(path)) as writer:
                for record in itertools.islice(records, length):
                    writer.write(record)
                    written += len(record)
                    bar.update()
    return tfds.core.SplitInfo(name, lengths, written)


def _examples(
    source: ImageSource, preprocess: Preprocess, encoding: str, seed: int | None
) -> Iterator[tuple[int, bytes]]:
    """Each example's index and its encoded image; shuffled, unless there is no seed."""
    windows, window_size = [np.arange(len(source))], 0
    if seed is not None:
        # Short runs mix more thoroughly than the spans that training reads.
        shuffle = dataclasses.replace(source.shuffle, span_length=0)
        windows = shuffle.epoch(len(source), batch_size=_SHUFFLE_ROWS, seed=seed, epoch=0)
        window_size = len(windows[0])

    def from_batch(number: int) -> Iterator[np.ndarray]:
        rest = np.concatenate(windows)[number * _ROWS_AT_ONCE :]
        return order.regroup([rest], len(windows[0]))

    def encode(batch: tuple[np.ndarray, np.ndarray]) -> list[tuple[int, bytes]]:
        return [(index, _encode(pixels, encoding)) for index, pixels in zip(*batch, strict=True)]

    decoded = batches.read(source, preprocess, from_batch, _ROWS_AT_ONCE, window_size)
    threads = parallel.cpu_threads()
    encoded = parallel.map_ahead(encode, decoded, threads=threads, ahead=threads)
    return itertools.chain.from_iterable(encoded)


def _encode(pixels: np.ndarray, encoding: str) -> bytes:
    if encoding == "png":
        # Pillow always filters the rows, which doubles the time that decoding takes.
        cv2, blue_first = quick_jpeg.opencv(), [2, 1, 0, 3][: pixels.shape[-1]]
        plain = [
            cv2.IMWRITE_PNG_COMPRESSION,
            0,
            cv2.IMWRITE_PNG_FILTER,
            cv2.IMWRITE_PNG_FILTER_NONE,
        ]
        return cv2.imencode(".png", pixels[..., blue_first] if blue_first[1:] else pixels, plain)[
            1
        ].tobytes()
    buffer = io.BytesIO()
    pictures.to_pillow(pixels).save(buffer, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return buffer.getvalue()


def _record(split: ImageSource, train: ImageSource, index: int, image: bytes) -> bytes:
    example = tf.train.Example()
    features = example.features.feature
    features["image"].bytes_list.value.append(image)
    if train.labels is not None:
        if split.labels is None:
            numbers = [] if train.multi_label else [-1]  # As TFDS marks a hidden label.
        elif split.multi_label:
            numbers = np.flatnonzero(split.labels[index]).tolist()
        else:
            numbers = [int(split.labels[index])]
        features["label"].int64_list.CopyFrom(tf.train.Int64List(value=numbers))
    # A submission needs the test images' ids, and a pair's two sides are matched by theirs.
    features["id"].bytes_list.value.append(split.reader.id(split.positions[index]).encode())
    return example.SerializeToString(deterministic=True)


def _write_metadata(
    source: ImageSource,
    folder: str,
    preprocess: Preprocess,
    encoding: str,
    splits: list[tfds.core.SplitInfo],
) -> None:
    features = {"image": tfds.features.Image(shape=preprocess.shape, encoding_format=encoding)}
    if source.labels is not None:
        # TFDS keeps a name on each line, and needs them distinct.
        names = [" ".join(name.split()) for name in source.class_names]
        if len(set(names) - {""}) < len(names):
            names = [f"{number} {name}".strip() for number, name in enumerate(names)]
        label = tfds.features.ClassLabel(names=names)
        features["label"] = tfds.features.Sequence(label) if source.multi_label else label
    identity = tfds.core.DatasetIdentity(_NAME, tfds.core.Version("1.0.0"), folder, __name__)
    info = tfds.core.DatasetInfo(
        builder=identity,
        features=tfds.features.FeaturesDict(features),
        supervised_keys=("image", "label") if "label" in features else None,
    )
    info.set_file_format("tfrecord")
    info.set_splits(tfds.core.SplitDict(splits))
    info.write_to_directory(folder)
