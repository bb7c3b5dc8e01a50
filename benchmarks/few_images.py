"""Gives the few-images recipe and SAGAN's the same time on a small set of photos, at 32 px.

    python -m benchmarks.few_images TRAIN VAL --out DIR
    python -m benchmarks.few_images TRAIN --out DIR --minutes 5 --seeds 0 --rates 1e-4:4e-4 ...

Without VAL, a fifth of TRAIN is held out and scored, which is how to tune. DIR keeps the runs, and
the samples and nearest neighbours of each. A run that is already there is only scored.
"""

import argparse
import pathlib
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from os import environ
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
from jaxgan.settings import scoring
from jaxgan.tasks.gan.grids import ClassGrid
from jaxgan.tasks.gan.model import GanModel

PREPROCESS = Preprocess(size=32, channels=3)
FEW_IMAGES = "configs/few_images.py:quick"
SAGAN_RATES = "2e-4:8e-4"
# The clock ends each run.
SHARED = {"steps": 10**6, "checkpoint_every": 2000, "sample_every": 2000, "eval.features": "none"}
SHARED |= {"log_every": 100}
SCORES = ("fid", "precision", "recall")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train")
    parser.add_argument("val", nargs="?")
    parser.add_argument("--out", type=pathlib.Path, required=True)
    parser.add_argument("--minutes", type=float, default=20, help="for each run")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--rates", nargs="*", default=[SAGAN_RATES], help="GENERATOR:CRITIC")
    parser.add_argument("--resnet_size", type=int, default=96, help="pixels that it is shown")
    args = parser.parse_args()

    out = args.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    train = open_source(args.train)
    if args.val:
        val = open_source(args.val)
    else:
        held_out = np.arange(len(train)) % 5 == 0
        train, val = (train.subset(np.flatnonzero(part)) for part in (~held_out, held_out))
    # Decoded once, so that neither recipe spends its time on JPEGs.
    images = out / "train.npz"
    np.savez(images, images=pixels(train), labels=train.labels, class_names=train.class_names)

    recipes: dict[str, tuple[str, dict[str, Any]]] = {"few_images": (FEW_IMAGES, {})}
    recipes |= {f"sagan_{each}": ("configs/sagan.py", sagan_settings(each)) for each in args.rates}
    for seed in args.seeds:
        for name, (config, settings) in recipes.items():
            if not (run := out / f"{name}_seed{seed}").exists():
                settings = settings | SHARED | {"seed": seed, "data.source": images}
                train_for(args.minutes, config, settings, run)

    runs = {name: [out / f"{name}_seed{seed}" for seed in args.seeds] for name in recipes}
    compare(runs, open_source(str(images)), val, args.resnet_size)


def sagan_settings(rates: str) -> dict[str, Any]:
    """SAGAN's recipe, with the other's width and images."""
    other = jaxgan.load_config(FEW_IMAGES, {"data.source": "unread"})
    generator_lr, critic_lr = rates.split(":")
    return {
        "batch_size": 32,
        "data.image_size": other.data.image_size,
        "data.resize": other.data.resize,
        "model.width": other.model.width,
        "model.z_dim": other.model.z_dim,
        "optimizer.generator_lr": generator_lr,
        "optimizer.critic_lr": critic_lr,
    }


def train_for(minutes: float, config: str, settings: Mapping[str, Any], run: pathlib.Path) -> None:
    """Start-up and compiling count, from an empty cache."""
    print(f"Training {run.name} for {minutes:g} minutes", file=sys.stderr)
    command = commands.train_command(config, run, settings)
    with tempfile.TemporaryDirectory() as cache, log_of(run).open("w") as log:
        variables = environ | {"JAXGAN_CACHE": cache}
        options: dict[str, Any] = {"stdout": log, "stderr": log}
        with subprocess.Popen(command, cwd=commands.ROOT, env=variables, **options) as process:
            try:
                process.wait(minutes * 60)
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGTERM)
                return
    raise SystemExit(f"The run ended early. See {log_of(run)}.")


def compare(
    runs: Mapping[str, list[pathlib.Path]], train: ImageSource, val: ImageSource, resnet_size: int
) -> None:
    """Scores as many samples as there are training images, which themselves give the floor."""
    settings, devices = scoring.defaults(), Devices.of()
    settings.update(features="resnet18", resnet_size=resnet_size, samples=len(train))
    scorer = Scorer(settings, val, PREPROCESS, devices)

    def report(name: str, scalars: Mapping[str, float], images: np.ndarray, more: str) -> None:
        distance, precision, recall = (scalars[f"eval/resnet18_{key}"] for key in SCORES)
        _, gaps = nearest(images, train, PREPROCESS, 1)
        print(
            f"{name:<24}{distance:>9.1f}{precision:>11.2f}{recall:>8.2f}"
            f"{np.median(gaps):>9.1f}{gaps.min():>7.1f}{more}"
        )

    print(f"{commands.hardware()}. ResNet-18 at {resnet_size} px, against {len(val)} images.")
    print("Gaps are to the nearest training image, in grey levels; the real row's are VAL's.")
    print(f"{'':<24} distance  precision  recall   median  least    steps  alarms")
    report("real", scorer.score_source(train).scalars, pixels(val), "")
    distances: dict[str, list[float]] = {name: [] for name in runs}
    for name, each_seed in runs.items():
        for run in each_seed:
            model = jaxgan.load(str(run))
            assert isinstance(model, GanModel)
            count, labels = len(train), train.labels if model.class_names else None
            images = model.generate(model.noise(range(count)), labels)
            rows = np.arange(0, count, scorer.batch_size)[:, None] + np.arange(scorer.batch_size)
            scalars = scorer.score(
                (devices.put(images[each % count]) for each in rows), count
            ).scalars
            distances[name].append(scalars["eval/resnet18_fid"])
            steps = commands.logged(run, "updates/generator")[-1]
            alarms = log_of(run).read_text().count("At step ")
            spread = images[np.linspace(0, count - 1, len(val)).astype(int)]
            report(run.name, scalars, pictures.to_uint8(spread), f"{steps:>9,.0f}{alarms:>8}")
            draw(model, train, run)

    ours, *others = map(statistics.mean, distances.values())
    if others:
        print(f"few_images' distance against SAGAN's at its best: {ours / min(others) - 1:+.1%}")


def draw(model: GanModel, train: ImageSource, run: pathlib.Path) -> None:
    classes = model.class_numbers()
    sheets = {
        "samples": ClassGrid(model, np.repeat(classes, 12), 12).samples(),
        "neighbours": ClassGrid(model, np.repeat(classes, 2), 1).neighbours(train, 5),
    }
    for kind, picture in sheets.items():
        run.with_name(f"{run.name}_{kind}.png").write_bytes(pictures.encode_png(picture))


def pixels(source: ImageSource) -> np.ndarray:
    return next(evaluation_batches(source, PREPROCESS, batch_size=len(source)))["image"]


def log_of(run: pathlib.Path) -> pathlib.Path:
    return run.with_name(f"{run.name}.log")


if __name__ == "__main__":
    main()
