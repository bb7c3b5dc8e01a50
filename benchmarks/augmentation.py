"""Trains stylegan2.py:quick on 300 photos with adaptive augmentation and without, and scores both.

    python -m benchmarks.augmentation TRAIN VAL --out DIR [--warm_start RUN]

Both runs take the same steps from the same seed. The scores are on DINOv2-small at 112 px, against
the photos of VAL. DIR keeps the runs, and a run that is already finished is only scored.
"""

import argparse
import pathlib

import numpy as np

import jaxgan
from benchmarks import commands
from jaxgan.data.batches import evaluation_batches
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import open_source

PHOTOS = 300
RUNS = {"adaptive": {}, "none": {"augment.kinds": ""}}
SCORES = ("fid", "precision", "recall")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train")
    parser.add_argument("val")
    parser.add_argument("--out", type=pathlib.Path, required=True)
    parser.add_argument("--warm_start", default="", help="a quick run on other photos")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--weights", default="facebook/dinov2-small")
    args = parser.parse_args()

    out = args.out.resolve()
    settings = {"data.source": choose_photos(args.train, out), "warm_start": args.warm_start}
    settings |= {"steps": args.steps, "data.eval_source": args.val, "keep_checkpoints": 10}
    print(f"{commands.hardware()}\nrun       strength  accuracy  distance  precision  recall")
    for name in args.runs:
        run = out / name
        commands.measure(commands.train_command("stylegan2.py:quick", run, settings | RUNS[name]))
        scoring = {"eval.dinov2_size": 112, "eval.samples": 1000}
        scores = jaxgan.evaluate(run, features="dinov2", weights=args.weights, overrides=scoring)
        distance, precision, recall = (scores[f"eval/dinov2_{key}"] for key in SCORES)
        strength = (commands.logged(run, "augment/strength") or [0])[-1]
        accuracy = commands.logged(run, "health/critic_accuracy")[-1]
        print(
            f"{name:<10}{strength:>8.2f}{accuracy:>10.2f}{distance:>10.0f}{precision:>11.2f}"
            f"{recall:>8.2f}",
            flush=True,
        )


def choose_photos(folder: str, out: pathlib.Path) -> pathlib.Path:
    if not (path := out / "photos.npz").exists():
        source = open_source(folder)
        source = source.subset(np.random.default_rng(0).permutation(len(source))[:PHOTOS])
        batch = next(evaluation_batches(source, Preprocess((32, 32), 3), batch_size=PHOTOS))
        out.mkdir(parents=True, exist_ok=True)
        np.savez(path, images=batch["image"], labels=source.labels, class_names=source.class_names)
    return path


if __name__ == "__main__":
    main()
