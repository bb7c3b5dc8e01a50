"""What stored runs read and compute next: `python -m tests.formats.pins`.

It writes next-VERSION.json for the format version of the jaxgan that runs it. Like an archive, a
file that has been released is never made again.
"""

import contextlib
import itertools
import json
import pathlib
import tarfile
import tempfile
import zlib

import numpy as np

import jaxgan
from jaxgan.io import files
from jaxgan.training.workdir.manifest import FORMAT_VERSION, Manifest
from tests import runs
from tests.data import samples
from tests.formats.make import FOLDER, STEPS

TASKS = ("gan", "language", "classifier")
MIXED = np.random.RandomState(0).randint(10, size=200)
STARTS = (STEPS, 999_000)


def _records(labels, padding=0):
    rows = [row | {"padding": bytes(padding)} for row in samples.labelled(labels)]
    return samples.write_shards(pathlib.Path("records"), rows, [70, 1, 129])


def _arrays():
    np.savez("a.npz", images=[samples.picture(n) for n in range(200)], labels=MIXED)
    return "a.npz"


# The order depends on the kind of source, on a record's size and on whether classes are sorted.
SOURCES = {
    "small records": lambda: _records(MIXED),
    "ImageNet-sized records": lambda: _records(MIXED, padding=110_000),
    "sorted records": lambda: _records(np.sort(MIXED)),
    "folder": lambda: samples.write_folder(pathlib.Path("photos"), 200, tuple("abcdefghij")),
    "arrays": _arrays,
    "pack": lambda: FOLDER / "packed",
}


def unpack(task, version):
    """Into the current folder, since the configs name their data by relative paths."""
    with tarfile.open(FOLDER / f"{task}-{version}.tar.xz") as archive:
        archive.extractall(filter="data")
    return Manifest.read(files.absolute("workdir"))


def _batches(manifest, start):
    data = manifest.task(runs.first_devices(1)).open_data(manifest.config)
    return list(itertools.islice(data.batches(start), 3))


def next_ids(manifest, source):
    """Which pictures of another source the stored run's settings put into its next batches."""
    manifest.config.data.update(source=str(SOURCES[source]()), channels=3)
    return [
        samples.numbers_in(batch["image"])
        for start in STARTS
        for batch in _batches(manifest, start)
    ]


def next_checksums(manifest):
    """Of every array in the next batches of the run's own data."""
    return [
        {name: zlib.crc32(np.ascontiguousarray(rows)) for name, rows in batch.items()}
        for start in STARTS
        for batch in _batches(manifest, start)
    ]


def next_losses(config, **options):
    config.steps = STEPS + 1
    jaxgan.train(config, "workdir", "train", devices=runs.first_devices(1), **options)
    rows = [row for row in runs.logged("workdir") if row["step"] == STEPS + 1]
    return {key: value for row in rows for key, value in row.items() if key.startswith("loss")}


def next_losses_on_records():
    """A GAN goes on with records, by a packaged config that knows nothing of the stored run."""
    noise = np.random.RandomState(0).randint(256, size=(200, 40, 48), dtype=np.uint8)
    rows = [
        {"image": samples.encode(pixels // (1 + n % 7)), "label": int(label)}
        for n, (pixels, label) in enumerate(zip(noise, MIXED, strict=True))
    ]
    source = samples.write_records(pathlib.Path("noise.tfrecord"), rows)
    return next_losses(runs.tiny_gan({"data.source": str(source)}), allow_changes=True)


def main():
    def after_unpacking(task, function, *args):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            return function(unpack(task, FORMAT_VERSION), *args)

    pins = {
        task: {
            "checksums": after_unpacking(task, next_checksums),
            "losses": after_unpacking(task, lambda manifest: next_losses(manifest.config)),
        }
        for task in TASKS
    }
    for task in ("gan", "classifier"):
        pins[task]["ids"] = {source: after_unpacking(task, next_ids, source) for source in SOURCES}
    pins["gan"]["losses on records"] = after_unpacking("gan", lambda _: next_losses_on_records())
    with open(FOLDER / f"next-{FORMAT_VERSION}.json", "x") as file:
        json.dump(pins, file)


if __name__ == "__main__":
    main()
