"""Writing a source as shuffled, sharded records at one size, in a folder that TFDS opens."""

import functools
import io
import itertools
import math
import os
import re
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from jaxgan import pictures
from jaxgan.data import order, pack_notes, plain_png, storage
from jaxgan.data.decoding import Preprocess, Stored
from jaxgan.data.image_source import ImageSource
from jaxgan.progress import progress_bar

_NAME = "packed"
_SHARD_BYTES = 2**27
_SHUFFLE_ROWS = 256
_JPEG_QUALITY = 95
_OWN_FILE = re.compile(
    rf"{_NAME}-train\.tfrecord-\d+-of-\d+|(dataset_info|features)\.json|label\.labels\.txt"
)


def pack(
    source: ImageSource,
    folder: str,
    preprocess: Preprocess,
    *,
    encoding: str = "png",
    seed: int = 0,
) -> int:
    """Returns the bytes written. The folder is marked unfinished until the very last write."""
    pack_notes.check_destination(folder)
    note = pack_notes.Note(
        image_size=preprocess.size,
        resize=preprocess.resize,
        class_names=list(source.class_names),
        named=source.classes.named,
        source_fingerprint=source.fingerprint,
    )
    pack_notes.write(folder, note, finished=False)
    for name in filter(_OWN_FILE.fullmatch, storage.children(folder)):
        tf.io.gfile.remove(f"{folder}/{name}")

    bound = len(source) * math.prod(preprocess.shape)
    shards = min(len(source), math.ceil(bound / _SHARD_BYTES))
    counts = [len(part) for part in np.array_split(source.positions, shards)]
    written = 0
    records = _records(source, preprocess, encoding, seed)
    with progress_bar("Packing", len(source), "image") as bar:
        for shard, count in enumerate(counts):
            path = f"{folder}/{_NAME}-train.tfrecord-{shard:05}-of-{shards:05}"
            with tf.io.TFRecordWriter(os.fsencode(path)) as writer:
                for record in itertools.islice(records, count):
                    writer.write(record)
                    written += len(record)
                    bar.update()
    _write_metadata(source, folder, preprocess, encoding, counts, written)
    pack_notes.write(folder, note, finished=True)
    return written


def _records(
    source: ImageSource, preprocess: Preprocess, encoding: str, seed: int
) -> Iterator[bytes]:
    windows = order.epoch_windows(
        len(source),
        batch_size=_SHUFFLE_ROWS,
        run_length=source.reader.run_length,
        seed=seed,
        epoch=0,
    )
    images = source.map(functools.partial(_encode, preprocess, encoding), windows)
    for index, image in zip(np.concatenate(windows), images, strict=True):
        example = tf.train.Example()
        example.features.feature["image"].bytes_list.value.append(image)
        if source.labels is not None:
            label = source.labels[index]
            numbers = np.flatnonzero(label).tolist() if source.multi_label else [int(label)]
            example.features.feature["label"].int64_list.CopyFrom(tf.train.Int64List(value=numbers))
        yield example.SerializeToString(deterministic=True)


def _encode(preprocess: Preprocess, encoding: str, stored: Stored) -> bytes:
    pixels = preprocess(stored)
    if encoding == "png":
        return plain_png.encode(pixels)
    buffer = io.BytesIO()
    pictures.to_pillow(pixels).save(buffer, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return buffer.getvalue()


def _write_metadata(
    source: ImageSource,
    folder: str,
    preprocess: Preprocess,
    encoding: str,
    counts: list[int],
    written: int,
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
    info.set_splits(tfds.core.SplitDict([tfds.core.SplitInfo("train", counts, written)]))
    info.write_to_directory(folder)
