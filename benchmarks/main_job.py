"""configs/sagan.py at full width, on records in a loopback bucket: killed, and resumed.

It starts on two processes, and goes on as one with `--workdir` alone.

    python -m benchmarks.main_job PHOTOS

Each trainer is `jaxgan.main`, with one addition: it prints a hash of every row that an update gets.
"""

import argparse
import hashlib
import pathlib
import re
import runpy
import sys
import tempfile
from typing import Any

import numpy as np

from jaxgan import environment
from jaxgan.data import sources
from tests import runs
from tests.data import samples
from tests.fake_gcs import FakeGcs
from tests.training import processes

STEPS, SAVED = 6, 3
SETTINGS = {"data.source": "gs://bucket/records", "batch_size": 4, "steps": STEPS, "log_every": 1}
SETTINGS |= {"checkpoint_every": SAVED, "average.standing_batches": 0, "preview_size": 1}


def train_and_tell() -> None:
    from jaxgan.training.program import Program

    update = Program.step

    def telling(program: Program, state: Any, batches: Any, *counters: int) -> Any:
        for images, labels in zip(
            *(each.addressable_shards for each in batches[0].values()), strict=True
        ):
            rows = zip(np.asarray(images.data), np.asarray(labels.data), strict=True)
            for row, (image, label) in enumerate(rows, images.index[0].start or 0):
                digest = hashlib.sha256(image.tobytes() + label.tobytes()).hexdigest()[:16]
                print(f"saw {counters[0]} {row} {digest}", flush=True)
        return update(program, state, batches, *counters)

    Program.step = telling
    runpy.run_module("jaxgan.main", run_name="__main__")


def seen(log: str) -> dict[tuple[int, int], str]:
    found = re.findall(r"saw (\d+) (\d+) (\w+)", log)
    return {(int(step), int(row)): digest for step, row, digest in found}


def write_records(photos: str, folder: pathlib.Path) -> int:
    source = sources.open_source(photos)
    shuffled = np.random.default_rng(0).permutation(len(source))
    images = source.map(bytes, shuffled)
    labels = source.labels[shuffled].tolist()
    rows = [{"image": image, "label": label} for image, label in zip(images, labels, strict=True)]
    samples.write_shards(folder, rows, [len(part) for part in np.array_split(shuffled, 4)])
    return len(rows)


def arguments(run: str) -> list[str]:
    job = ["--config=configs/sagan.py", "--mode=train", f"--workdir=gs://bucket/{run}"]
    return [*job, *runs.flags(SETTINGS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", help="a source of photos with classes")
    photos = parser.parse_args().photos
    environment.initialize()
    processes.PATIENCE = 1800
    with tempfile.TemporaryDirectory() as scratch, FakeGcs(scratch) as gcs:
        count = write_records(photos, pathlib.Path(scratch, "records"))
        gcs.upload_folder(pathlib.Path(scratch, "records"), "gs://bucket/records")
        options = {"module": "benchmarks.main_job", "environment": gcs.environment(), "devices": 1}
        saved = f"{SAVED}/commit_success.txt"
        with processes.two_hosts(arguments("broken"), kind=processes.FreshTrainer, **options) as (
            first,
            second,
        ):
            first.wait_until(lambda: saved in gcs.names("gs://bucket/broken/checkpoints"))
            killed = seen(first.log) | seen(second.log)
        with processes.FreshTrainer(["--workdir=gs://bucket/broken"], **options) as trainer:
            resumed = seen(trainer.ends_with(0))
        with processes.FreshTrainer(arguments("unbroken"), **options) as trainer:
            unbroken = seen(trainer.ends_with(0))
    print(f"{count:,} records. The unbroken run saw {len(set(unbroken.values()))} distinct rows.")
    for name, rows in (
        ("Two hosts, until SIGKILL", killed),
        ("One host, by --workdir alone", resumed),
    ):
        same = sum(unbroken[place] == digest for place, digest in rows.items())
        steps = f"steps {min(rows)[0]} to {max(rows)[0]}"
        print(f"{name}: {steps}; {same} of {len(rows)} rows are those of the unbroken run.")
    sys.exit(not resumed or killed | resumed != unbroken or min(resumed)[0] == 1)


if __name__ == "__main__":
    train_and_tell() if any(word.startswith("--workdir=") for word in sys.argv) else main()
