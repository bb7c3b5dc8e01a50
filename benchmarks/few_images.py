"""Trains the few-images recipe for a share of its steps, and scores it by DINOv2.

    python -m benchmarks.few_images TRAIN [VAL] --out DIR [--beside COMMIT]
    python -m benchmarks.few_images TRAIN --out DIR --share 1/8 --collapse

Run it in a clone, on an idle machine. DIR keeps the runs, and the samples and nearest neighbours of
each. A run that is already there is only scored.
"""

import argparse
import fractions
import io
import os
import pathlib
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

import jaxgan
from benchmarks import commands
from jaxgan.data.batches import evaluation_batches
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import ImageSource, open_source
from jaxgan.devices import Devices
from jaxgan.display import pictures
from jaxgan.metrics.generative.neighbours import nearest
from jaxgan.metrics.generative.scorer import Scorer
from jaxgan.sampling.grids import ClassGrid
from jaxgan.settings import scoring
from jaxgan.tasks.gan import spacing
from jaxgan.tasks.gan.model import GanModel

SAMPLES = 1000
SCORES = ("fid", "coverage", "precision", "recall")
# Left to the heads, the generator falls to one picture for each class.
COLLAPSING = {"heads.energy": 0, "reconstruction.pixels": 0, "reconstruction.features": 0}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=pathlib.Path)
    parser.add_argument("val", nargs="?", help="for the floor; without it, TRAIN is halved")
    parser.add_argument("--out", type=pathlib.Path, required=True)
    parser.add_argument("--config", default="configs/few_images.py:64")
    parser.add_argument("--share", type=fractions.Fraction, default="1/3", help="of its steps")
    parser.add_argument("--beside", metavar="COMMIT", help="also train that commit's recipe")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--collapse", action="store_true", help="add a run that should alarm")
    args = parser.parse_args()

    out, common = args.out.resolve(), {"data.source": args.train.resolve(), "seed": args.seed}
    out.mkdir(parents=True, exist_ok=True)
    runs = {"recipe": (commands.ROOT, common)}
    if args.beside:
        runs["beside"] = extract(args.beside, out / "code"), common
    if args.collapse:
        runs["collapsed"] = commands.ROOT, common | COLLAPSING
    for name, (code, settings) in runs.items():
        steps = round(args.share * steps_of(args.config, code))
        train(args.config, settings | {"steps": steps}, out / name, code)

    size = jaxgan.Result(out / "recipe").config.data.image_size
    table = Table(open_source(str(args.train)), Preprocess(size=size, channels=3))
    table.add_floor(open_source(args.val) if args.val else None)
    for name in runs:
        table.add_run(out / name)


def extract(commit: str, folder: pathlib.Path) -> pathlib.Path:
    archive = subprocess.check_output(["git", "archive", commit], cwd=commands.ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def steps_of(config: str, code: pathlib.Path) -> int:
    program = (
        "import sys, jaxgan; print(jaxgan.load_config(sys.argv[1], {'data.source': '.'}).steps)"
    )
    return int(subprocess.check_output([sys.executable, "-c", program, config], cwd=code))


def train(config: str, settings: Mapping[str, Any], run: pathlib.Path, code: pathlib.Path) -> None:
    """Compiling counts, from an empty cache."""
    if record(run).exists():
        return
    print(f"Training {run.name}", file=sys.stderr)
    command, began = commands.train_command(config, run, settings), time.monotonic()
    with tempfile.TemporaryDirectory() as cache, run.with_suffix(".log").open("w") as log:
        variables = os.environ | {"JAXGAN_CACHE": cache, "PYTHONPATH": str(code)}
        if subprocess.call(command, cwd=code, env=variables, stdout=log, stderr=log):
            raise SystemExit(f"The training failed. See {log.name}.")
    record(run).write_text(str(time.monotonic() - began))


def record(run: pathlib.Path) -> pathlib.Path:
    return run.with_suffix(".seconds")


def seconds(run: pathlib.Path) -> float:
    return float(record(run).read_text())


class Table:
    """Prints a row of scores for each set of images, against the training images."""

    def __init__(self, train: ImageSource, preprocess: Preprocess) -> None:
        self.train, self.preprocess, self.devices = train, preprocess, Devices.of()
        self.scorer = self.scorer_against(train)
        print(f"{commands.hardware()}. DINOv2-small at 112 px, up to {SAMPLES} images a side.")
        print("A gap is to the nearest training image or its mirror image, in grey levels.")
        columns = "distance coverage precision recall median_gap least_gap minutes  steps spacing"
        print(f"{'':<22} {columns} alarms")

    def scorer_against(self, real: ImageSource) -> Scorer:
        settings = scoring.defaults()
        settings.update(features="dinov2", weights="facebook/dinov2-small", dinov2_size=112)
        settings.update(samples=SAMPLES, real_samples=SAMPLES)
        return Scorer(settings, real, self.preprocess, self.devices)

    def add_floor(self, val: ImageSource | None) -> None:
        train, scorer = self.train, self.scorer
        if val is None:
            train, val = (train.subset(np.arange(first, len(train), 2)) for first in (0, 1))
            scorer = self.scorer_against(train)
        images = next(evaluation_batches(val, self.preprocess, batch_size=len(val)))["image"]
        self.add(f"real, {len(val)} others", scorer.score_source(val).scalars, images, train, "")

    def add_run(self, run: pathlib.Path) -> None:
        """The samples' classes are as frequent as the real images' are."""
        model, size = jaxgan.load(str(run)), self.scorer.batch_size
        assert isinstance(model, GanModel)
        spread = np.linspace(0, len(self.train) - 1, SAMPLES).astype(int)
        labels = np.asarray(self.train.labels)[spread] if model.class_names else None
        images = model.generate(model.noise(range(SAMPLES)), labels)
        rows = np.arange(0, SAMPLES, size)[:, None] + np.arange(size)
        batches = (self.devices.put(images[each % SAMPLES]) for each in rows)
        scalars = self.scorer.score(batches, SAMPLES).scalars
        steps = commands.logged(run, "updates/generator")[-1]
        alarms = run.with_suffix(".log").read_text().count("At step ")
        more = f"{seconds(run) / 60:>8.1f}{steps:>7,.0f}{spacing.of_samples(model):>8.2f}"
        self.add(run.name, scalars, pictures.to_uint8(images), self.train, f"{more}{alarms:>7}")
        draw(model, self.train, run)

    def add(
        self, name: str, scores: Mapping[str, float], images: Any, train: ImageSource, more: str
    ) -> None:
        distance, coverage, precision, recall = (scores[f"eval/dinov2_{key}"] for key in SCORES)
        both = np.concatenate([images, images[:, :, ::-1]])
        gaps = nearest(both, train, self.preprocess, 1)[1].reshape(2, -1).min(axis=0)
        print(
            f"{name:<22}{distance:>9,.0f}{coverage:>9.3f}{precision:>10.2f}{recall:>7.2f}"
            f"{np.median(gaps):>11.1f}{gaps.min():>10.1f}{more}",
            flush=True,
        )


def draw(model: GanModel, train: ImageSource, run: pathlib.Path) -> None:
    rows = np.resize(model.class_numbers(), max(len(model.class_names), 10))
    sheets = {
        "samples": ClassGrid(model, np.repeat(np.sort(rows), 8), 8).samples(),
        "neighbours": ClassGrid(model, np.sort(rows), 1).neighbours(
            train, model.task.preprocess, 4, [["sample"]] * len(rows)
        ),
    }
    for kind, picture in sheets.items():
        run.with_name(f"{run.name}_{kind}.png").write_bytes(pictures.encode_png(picture))


if __name__ == "__main__":
    main()
