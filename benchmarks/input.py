"""Images a second from ImageNet-sized JPEG records, against TF-GAN's input pipeline.

    python -m benchmarks.input [--photos FOLDER]

Three pipelines take turns in one process, each delivering batches at 128 px: TF-GAN's, jaxgan's
from the same records, and jaxgan's from their packed copy. Then two fresh processes read
equally many images, one of them from ten times the records, and report their peak memory.
"""

import argparse
import concurrent.futures
import io
import itertools
import multiprocessing
import os
import pathlib
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from jaxgan.data import batches, parallel, sources
from jaxgan.data.decoding import Preprocess

PREPROCESS = Preprocess(128, 3)
PHOTO_SIZE = (500, 375)
PHOTO_BYTES = 110_000
DISTINCT_PHOTOS = 200
TILE = 125
SHARDS = 8
WARM_UP_BATCHES = 24


def make_jpegs(photos: str) -> list[bytes]:
    """Mosaics of photos or of colour clouds, at the quality that gives ImageNet's file size."""
    random = np.random.default_rng(0)
    if photos:
        source = sources.open_source(photos)
        chosen = random.permutation(len(source))[:DISTINCT_PHOTOS]
        tiles = np.stack(list(source.map(Preprocess(TILE, 3), [chosen])))
    else:
        tiles = np.stack([clouds(random) for _ in range(DISTINCT_PHOTOS)])
    grid = (DISTINCT_PHOTOS, PHOTO_SIZE[1] // TILE, PHOTO_SIZE[0] // TILE)
    mosaics = tiles[random.integers(len(tiles), size=grid)].swapaxes(2, 3)
    scenes = mosaics.reshape(DISTINCT_PHOTOS, *PHOTO_SIZE[::-1], 3)

    def encode(scene: np.ndarray, quality: int) -> bytes:
        buffer = io.BytesIO()
        Image.fromarray(scene).save(buffer, "JPEG", quality=quality, subsampling="4:4:4")
        return buffer.getvalue()

    def excess(quality: int) -> float:
        return abs(statistics.mean(len(encode(each, quality)) for each in scenes[:8]) - PHOTO_BYTES)

    quality = min(range(70, 101), key=excess)
    return [encode(scene, quality) for scene in scenes]


def clouds(random: np.random.Generator) -> np.ndarray:
    """Noise whose amplitude falls with its frequency, as a photo's does."""
    frequency = np.hypot(np.fft.fftfreq(TILE)[:, None], np.fft.rfftfreq(TILE)).clip(1 / TILE)
    spectra = np.fft.rfft2(random.standard_normal((4, TILE, TILE))) / frequency**1.2
    light, *tints = np.fft.irfft2(spectra, (TILE, TILE))
    pixels = light[..., None] + 0.3 * np.stack(tints, axis=-1)
    return (128 + 50 * pixels / pixels.std()).clip(0, 255).astype(np.uint8)


def write_records(folder: pathlib.Path, jpegs: list[bytes], count: int) -> None:
    import tensorflow as tf

    folder.mkdir()
    labels = np.random.default_rng(0).permutation(count) % 100
    for shard, numbers in enumerate(np.array_split(np.arange(count), SHARDS)):
        with tf.io.TFRecordWriter(f"{folder}/train-{shard:05}-of-{SHARDS:05}") as writer:
            for number in numbers:
                example = tf.train.Example()
                features = example.features.feature
                features["image"].bytes_list.value.append(jpegs[number % len(jpegs)])
                features["label"].int64_list.value.append(labels[number])
                writer.write(example.SerializeToString())


def tfgan_batches(folder: pathlib.Path, batch_size: int, count: int) -> Iterator[Any]:
    """A full decode, the central square, a bilinear resize and floats, all in parallel."""
    import tensorflow as tf

    def prepare(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        types = {"image": tf.string, "label": tf.int64}
        features = {key: tf.io.FixedLenFeature((), dtype) for key, dtype in types.items()}
        example = tf.io.parse_single_example(record, features)
        image = tf.io.decode_image(example["image"], channels=3, expand_animations=False)
        shape = tf.cast(tf.shape(image)[:2], tf.float32)
        side = tf.reduce_min(shape)
        corner = tf.math.ceil((shape - side) / 2)
        box = tf.concat([corner / (shape - 1), (corner + side - 1) / (shape - 1)], axis=0)
        small = tf.image.crop_and_resize([image], [box], [0], PREPROCESS.shape[:2])
        return small[0] * (2 / 255) - 1, example["label"]

    files = tf.data.Dataset.list_files(f"{folder}/*", seed=0)
    records = files.interleave(tf.data.TFRecordDataset, num_parallel_calls=tf.data.AUTOTUNE)
    images = records.repeat().shuffle(min(count, 10_000)).map(prepare, tf.data.AUTOTUNE)
    return iter(images.batch(batch_size, drop_remainder=True).prefetch(2))


def jaxgan_batches(folder: pathlib.Path, batch_size: int) -> Iterator[batches.Batch]:
    source = sources.open_source(str(folder))
    return batches.training_batches(source, PREPROCESS, batch_size=batch_size, seed=0)


def batch_rate(start: Callable[[], Iterator[Any]], seconds: float) -> float:
    """Batches a second, after a warm-up. What was read ahead is thrown away."""
    stream = start()
    for _ in range(WARM_UP_BATCHES):
        next(stream)
    began, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        next(stream)
        count += 1
    return count / elapsed


def compare_speed(records: pathlib.Path, packed: pathlib.Path, args: argparse.Namespace) -> None:
    pipelines: dict[str, Callable[[], Iterator[Any]]] = {
        "TF-GAN": lambda: tfgan_batches(records, args.batch_size, args.images),
        "jaxgan, same records": lambda: jaxgan_batches(records, args.batch_size),
        "jaxgan, packed": lambda: jaxgan_batches(packed, args.batch_size),
    }
    rounds = [
        [batch_rate(start, args.seconds) for start in pipelines.values()]
        for _ in range(args.rounds)
    ]
    rates = np.array(rounds) * args.batch_size
    print("| Pipeline | Images a second | Against TF-GAN: median (range) |\n|---|---|---|")
    for name, own in zip(pipelines, rates.T, strict=True):
        ratios = own / rates[:, 0]  # Within a round, since a shared machine's speed drifts.
        spread = f"{np.median(ratios):.2f}x ({ratios.min():.2f} to {ratios.max():.2f})"
        print(f"| {name} | {np.median(own):,.0f} | {spread} |")


def peak_megabytes(folder: pathlib.Path, batch_size: int, count: int) -> float:
    for _ in itertools.islice(jaxgan_batches(folder, batch_size), count // batch_size):
        pass
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux, getrusage would include the parent's peak.
    status = pathlib.Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def compare_memory(scratch: pathlib.Path, jpegs: list[bytes], args: argparse.Namespace) -> None:
    """Both processes index their records and read equally many images."""
    most = 10 * args.images
    write_records(scratch / "tenfold", jpegs, most)
    for name, count in (("records", args.images), ("tenfold", most)):
        os.environ["JAXGAN_CACHE"] = str(scratch / f"{name}-cache")
        spawn = multiprocessing.get_context("spawn")
        with concurrent.futures.ProcessPoolExecutor(1, spawn) as process:
            peak = process.submit(peak_megabytes, scratch / name, args.batch_size, most).result()
        print(f"Peak memory with {count:,} records: {peak:,.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--photos", default="", help="a source of photos; by default synthetic")
    parser.add_argument("--images", type=int, default=1500)
    parser.add_argument("--batch_size", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=4, help="for each pipeline in each round")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--skip_memory", action="store_true")
    args = parser.parse_args()

    from jaxgan.data import packing

    with tempfile.TemporaryDirectory() as folder:
        scratch = pathlib.Path(folder)
        os.environ["JAXGAN_CACHE"] = str(scratch / "cache")
        jpegs = make_jpegs(args.photos)
        records, packed = scratch / "records", scratch / "packed"
        write_records(records, jpegs, args.images)
        packing.pack(sources.open_source(str(records)), str(packed), PREPROCESS)
        kilobytes = statistics.mean(map(len, jpegs)) / 1e3
        print(
            f"{args.images:,} JPEGs of {PHOTO_SIZE[0]}x{PHOTO_SIZE[1]} and {kilobytes:.0f} kB, to "
            f"{PREPROCESS.size} px in batches of {args.batch_size}, {parallel.cpu_threads()} cores"
        )
        compare_speed(records, packed, args)
        if not args.skip_memory:
            compare_memory(scratch, jpegs, args)


if __name__ == "__main__":
    main()
