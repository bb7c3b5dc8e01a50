"""Small synthetic data sets in which every picture tells which example it is."""

import io
import itertools
from unittest import mock

import numpy as np
from PIL import Image

from jaxgan.data import batches, sources
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.records import shuffling
from jaxgan.data.text.tokens import read_text
from jaxgan.settings import images as settings

SIDE = 8
AS_STORED = Preprocess(SIDE, 3)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def data_config(source="", **values):
    data = settings.defaults(source=str(source), image_size=SIDE)
    data.lock().update(values)
    return data


def open_source(path, split="", **values):
    return sources.open_source(str(path), data_config(**values), split)


def open_as_large(path, **values):
    """As if the records were too many to keep in memory, and about 16 of them made a span."""
    with mock.patch.multiple(shuffling, SMALL_BYTES=0, SPAN_BYTES=2000):
        return open_source(path, **values)


def picture(number):
    return np.full((SIDE, SIDE, 3), (number % 256, number // 256, 77), np.uint8)


def numbers_in(images):
    return (images[:, 0, 0, 0] + 256 * images[:, 0, 0, 1].astype(int)).tolist()


def encode(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def png(number):
    return encode(picture(number))


def write_files(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def write_folder(folder, count=6, classes=("cat", "dog")):
    """Picture `n` is in class `n % len(classes)`."""
    return write_files(
        folder, {f"{classes[n % len(classes)]}/{n:03}.png": png(n) for n in range(count)}
    )


def example(features):
    import tensorflow as tf  # Late, as in jaxgan, which has a setting to make first.

    record = tf.train.Example()
    for key, value in features.items():
        values = value if isinstance(value, list) else [value]
        kind = {bytes: "bytes", int: "int64", float: "float"}[type(values[0]) if values else int]
        stored = getattr(record.features.feature[key], f"{kind}_list")
        stored.SetInParent()
        stored.value.extend(values)
    return record.SerializeToString(deterministic=True)


def write_records(path, rows, compression=""):
    import tensorflow as tf

    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for row in rows:
            writer.write(example(row))
    return path


def labelled(labels, first=0):
    return [{"image": png(n), "label": int(label)} for n, label in enumerate(labels, first)]


def write_shards(folder, rows, sizes):
    remaining = iter(rows)
    for shard, size in enumerate(sizes):
        name = f"train-{shard:05}-of-{len(sizes):05}"
        write_records(folder / name, itertools.islice(remaining, size))
    return folder


def all_images(source, preprocess=AS_STORED):
    return next(batches.evaluation_batches(source, preprocess, batch_size=len(source)))["image"]


def training_numbers(source, count, **options):
    """Which pictures are in each of `count` batches."""
    stream = batches.training_batches(source, AS_STORED, **{"seed": 0} | options)
    return [numbers_in(batch["image"]) for batch in itertools.islice(stream, count)]


def characters(source, encoding="auto", column=""):
    text = read_text(str(source), encoding, column)
    return "".join(text.vocabulary[each] for each in text.ids)
