"""The input pipeline on records of ImageNet's weight, from a loopback bucket and from disk.

    python -m benchmarks.input [--photos FOLDER] [--only speed|lock|requests|memory]

The bucket is the tests' server. It runs on the cores that decode, and encrypts all that it sends.
Each client is a process of its own, because TensorFlow reads its settings as it loads. So
its CPU seconds leave the server's out. Measuring the interpreter lock needs py-spy.
"""

import argparse
import itertools
import os
import pathlib
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from benchmarks import imagenet_records
from benchmarks.imagenet_records import RECORDS_PER_FILE
from jaxgan import environment
from jaxgan.data import batches, parallel, sources
from jaxgan.data.images.resizing import Preprocess
from tests.fake_gcs import FakeGcs

SIZE = 128
BATCH = 64
FILES = 12
RESUMED_IMAGES = 10_000
LATENCY = 0.05
SAMPLES = 250  # A second.
# SAGAN's batch, on one host and on one of the eight of a v5e-32.
LAYOUTS = {"one host": {"hosts": 1}, "a host of a v5e-32": {"hosts": 8, "host": 3}}


class Rate(NamedTuple):
    images: int
    per_second: float
    per_cpu_second: float


def tfgan_batches(folder: str) -> Iterator[Any]:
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
        small = tf.image.crop_and_resize([image], [box], [0], (SIZE, SIZE))
        return small[0] * (2 / 255) - 1, example["label"]

    files = tf.data.Dataset.list_files(f"{folder}/train-*", seed=0)
    records = files.interleave(tf.data.TFRecordDataset, num_parallel_calls=tf.data.AUTOTUNE)
    images = records.repeat().shuffle(10_000).map(prepare, tf.data.AUTOTUNE)
    return iter(images.batch(BATCH, drop_remainder=True).prefetch(2))


def tfgan_rate(folder: str) -> Rate:
    return images_per_second(tfgan_batches(folder), 5000 // BATCH)


def jaxgan_rate(folder: str, resize: str, windows: int) -> Rate:
    """Over a whole number of windows, so that as much is read as is decoded."""
    source = sources.open_source(folder)
    stream = batches.training_batches(source, Preprocess(SIZE, 3, resize), batch_size=BATCH, seed=0)
    return images_per_second(
        stream, windows * source.shuffle.batches_per_window(len(source), BATCH)
    )


def images_per_second(stream: Iterator[Any], count: int) -> Rate:
    """The clocks start once the buffers are full, and stop once they are full again."""
    next(stream)
    wait_until_idle()
    began, cpu_began = time.perf_counter(), time.process_time()
    for _ in range(count):
        next(stream)
    images, seconds = count * BATCH, time.perf_counter() - began
    wait_until_idle()
    return Rate(images, images / seconds, images / (time.process_time() - cpu_began))


def wait_until_idle() -> None:
    before = -1.0
    while time.process_time() - before > 0.01:
        before = time.process_time()
        time.sleep(0.3)


def use_default_block_size() -> None:
    """TF-GAN reads whole files, which is quickest with TensorFlow's own setting."""
    del os.environ["GCS_READ_CACHE_BLOCK_SIZE_MB"]


def compare_speed(gcs: FakeGcs, scratch: pathlib.Path, rounds: int) -> None:
    records, disk = "gs://bucket/records", str(scratch / "records")
    with gcs.client() as theirs, gcs.client() as ours:
        theirs.submit(use_default_block_size).result()
        cases = {
            ("TF-GAN's input function", "bucket"): (theirs, tfgan_rate, records),
            ("resize=tfgan", "bucket"): (ours, jaxgan_rate, records, "tfgan", 2),
            ("resize=antialias", "bucket"): (ours, jaxgan_rate, records, "antialias", 2),
            ("packed", "bucket"): (ours, jaxgan_rate, "gs://bucket/packed", "antialias", 4),
            ("resize=tfgan", "slow bucket"): (ours, jaxgan_rate, records, "tfgan", 2),
            ("resize=tfgan", "disk"): (ours, jaxgan_rate, disk, "tfgan", 2),
            ("TF-GAN's input function", "disk"): (theirs, tfgan_rate, disk),
            ("resize=antialias", "disk"): (ours, jaxgan_rate, disk, "antialias", 2),
            ("packed", "disk"): (ours, jaxgan_rate, str(scratch / "packed"), "antialias", 4),
        }
        rates: dict[tuple[str, str], list[Rate]] = {case: [] for case in cases}
        for _, (case, (client, *call)) in itertools.product(range(rounds), cases.items()):
            gcs.latency = LATENCY * (case[1] == "slow bucket")
            rates[case].append(client.submit(*call).result())
    gcs.latency = 0

    def ratio(case: tuple[str, str], other: tuple[str, str], column: int = 1) -> str:
        # By round, since a machine's speed drifts.
        ratios = np.divide(rates[case], rates[other])[:, column]
        return f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"

    print("| Pipeline | From | Images a second | Times TF-GAN's | A CPU second | Times TF-GAN's |")
    print("|---|---|---|---|---|---|")
    for (name, place), own in rates.items():
        if place != "slow bucket":
            both = (name, place), ("TF-GAN's input function", place)
            cells = (f"{np.median(own, axis=0)[n]:,.0f} | {ratio(*both, n)}" for n in (1, 2))
            print(f"| {name} | {place} | {' | '.join(cells)} |")
    slow = ("resize=tfgan", "slow bucket")
    print(
        f"With {LATENCY * 1e3:.0f} ms added to each request, resize=tfgan has "
        f"{ratio(slow, (slow[0], 'disk'))} of its rate from disk, and "
        f"{ratio(slow, (slow[0], 'bucket'))} of its rate from the bucket without."
    )


def measure_lock(gcs: FakeGcs) -> None:
    """py-spy counts the samples in which some thread holds the interpreter lock."""
    cases = [("records", "tfgan", 2), ("records", "antialias", 2), ("packed", "antialias", 8)]
    with gcs.client() as client, tempfile.NamedTemporaryFile("r") as stacks:
        spy = ["py-spy", "record", "--gil", "--nonblocking", "--format=raw", f"--rate={SAMPLES}"]
        spy += [f"--output={stacks.name}", f"--pid={client.submit(os.getpid).result()}"]
        for folder, resize, windows in cases:
            call = jaxgan_rate, f"gs://bucket/{folder}", resize
            client.submit(*call, 1).result()  # Its imports are no part of reading.
            with subprocess.Popen(spy, stdout=subprocess.DEVNULL) as sampling:
                images = client.submit(*call, windows).result().images
                sampling.send_signal(signal.SIGINT)
            lines = pathlib.Path(stacks.name).read_text().splitlines()
            seconds = sum(int(line.rpartition(" ")[2]) for line in lines) / SAMPLES
            print(
                f"{folder}, resize={resize}: {1e6 * seconds / images:.0f} µs of the lock an image"
            )


def index(folder: str) -> None:
    sources.open_source(folder)


def resume(folder: str, start: int, layout: dict[str, int]) -> tuple[float, float]:
    """The bytes used, and the process's peak memory in bytes."""
    source = sources.open_source(folder)
    preprocess = Preprocess(SIZE, 3, "tfgan")
    stream = batches.training_batches(
        source, preprocess, batch_size=1024, seed=0, start=start, **layout
    )
    images = 0
    while images < RESUMED_IMAGES:
        images += len(next(stream)["image"])
    time.sleep(5)  # Whatever is being prefetched counts too.
    # getrusage would include the parent's peak.
    status = pathlib.Path("/proc/self/status").read_text()
    return images * source.reader.record_bytes, int(status.split("VmHWM:")[1].split()[0]) * 1024


def count_requests(gcs: FakeGcs) -> None:
    """From a new process's first request on, so opening the files counts too."""
    print("| Reader | Resumed at step | Requests | MiB a request | Times the bytes used |")
    print("|---|---|---|---|---|")
    with gcs.client() as client:
        client.submit(index, "gs://bucket/records").result()
    for (name, layout), start in itertools.product(LAYOUTS.items(), (1000, 500_003, 999_999)):
        gcs.requests, gcs.downloads = 0, []
        with gcs.client() as client:
            used, _ = client.submit(resume, "gs://bucket/records", start, layout).result()
        sent = sum(size for _, size in gcs.downloads)
        per_request = sent / gcs.requests / 2**20
        print(f"| {name} | {start:,} | {gcs.requests} | {per_request:.1f} | {sent / used:.2f} |")


def compare_memory(gcs: FakeGcs) -> None:
    for folder, files in (("records", FILES), ("tenfold", 10 * FILES)):
        with gcs.client() as client:
            client.submit(index, f"gs://bucket/{folder}").result()
        for name, layout in LAYOUTS.items():
            with gcs.client() as client:
                _, peak = client.submit(resume, f"gs://bucket/{folder}", 0, layout).result()
            count = files * RECORDS_PER_FILE
            print(f"Peak memory of {name} with {count:,} records: {peak / 1e9:.2f} GB")


def prepare(gcs: FakeGcs, scratch: pathlib.Path, photos: str, packs: bool) -> None:
    """One file of records, under many names."""
    jpegs = imagenet_records.make_jpegs(photos)
    imagenet_records.write_file(scratch / "file", jpegs)
    content = (scratch / "file").read_bytes()
    for folder, files in (("records", FILES), ("tenfold", 10 * FILES)):
        (scratch / folder).mkdir()
        for name in (f"{folder}/train-{n:05}-of-{files:05}" for n in range(files)):
            (scratch / name).hardlink_to(scratch / "file")
            gcs.put(f"gs://bucket/{name}", content)
    if packs:
        from jaxgan.data import packing

        source = sources.open_source(str(scratch / "records"))
        packing.pack(source, str(scratch / "packed"), Preprocess(SIZE, 3))
        gcs.upload_folder(scratch / "packed", "gs://bucket/packed")
    count, weight = FILES * RECORDS_PER_FILE, len(content) / RECORDS_PER_FILE / 1e3
    print(f"{count:,} JPEGs of {weight:.0f} kB, to {SIZE} px, on {parallel.cpu_threads()} cores")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--photos", default="", help="a source of photos; by default synthetic")
    parser.add_argument("--only", choices=("speed", "lock", "requests", "memory"))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    environment.initialize()
    with tempfile.TemporaryDirectory() as folder, FakeGcs(folder) as gcs:
        scratch = pathlib.Path(folder)
        os.environ["JAXGAN_CACHE"] = str(scratch / "cache")
        prepare(gcs, scratch, args.photos, packs=args.only in (None, "speed", "lock"))
        if args.only in (None, "speed"):
            compare_speed(gcs, scratch, args.rounds)
        if args.only in (None, "lock"):
            measure_lock(gcs)
        if args.only in (None, "requests"):
            count_requests(gcs)
        if args.only in (None, "memory"):
            compare_memory(gcs)


if __name__ == "__main__":
    main()
