"""Times a quick GAN config from an empty cache, and judges the garments that it draws.

    python -m benchmarks.quick_start [--config=configs/wgan.py:quick] [--config.KEY=VALUE ...]

The judge is a small network trained on the full Fashion-MNIST (Debian: dataset-fashion-mnist).
"""

import argparse
import gzip
import pathlib
import tempfile
import warnings

import numpy as np
from sklearn.neural_network import MLPClassifier

import jaxgan
from benchmarks import commands
from jaxgan.cli.flags.config_flags import take_overrides
from jaxgan.data.images.resizing import Preprocess

SAMPLES = 5000


def real_images(folder: pathlib.Path, split: str, preprocess: Preprocess) -> tuple[np.ndarray, ...]:
    def read(kind: str, header: int) -> np.ndarray:
        content = gzip.decompress((folder / f"{split}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    images = read("images-idx3", 16).reshape(-1, 28, 28, 1)
    return np.stack([preprocess(image) for image in images]), read("labels-idx1", 8)


def as_rows(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1).astype(np.float32) / 255


def deviation(images: np.ndarray, labels: np.ndarray) -> float:
    """Each pixel's standard deviation within a class, averaged over pixels and classes."""
    return float(np.mean([as_rows(images[labels == label]).std(axis=0) for label in range(10)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config", default="configs/sagan.py:quick")
    parser.add_argument("--workdir", help="keep the run here; a finished one is only judged")
    parser.add_argument("--fashion_mnist", default="/usr/share/datasets/fashion-mnist")
    args, rest = parser.parse_known_args()
    folder = pathlib.Path(args.fashion_mnist)
    if not folder.is_dir():
        parser.error(f"{folder} is missing. Install dataset-fashion-mnist, or set --fashion_mnist.")
    with tempfile.TemporaryDirectory() as scratch:
        workdir = pathlib.Path(args.workdir or f"{scratch}/run").absolute()
        if not workdir.exists():
            command = commands.train_command(args.config, workdir, take_overrides(rest)[0])
            run = commands.measure(command, {"JAXGAN_CACHE": f"{scratch}/cache"})
            print(f"{run.seconds:.0f} s and {run.peak_gigabytes:.2f} GB on {commands.hardware()}")
        model = jaxgan.load(workdir)
        samples = model.sample(SAMPLES)

    preprocess = model.task.preprocess
    (images, labels), test = (real_images(folder, split, preprocess) for split in ("train", "t10k"))
    with warnings.catch_warnings(action="ignore"):  # It stops before converging, on purpose.
        judge = MLPClassifier((128,), max_iter=8, random_state=0).fit(as_rows(images), labels)
    agreement, of_real = (judge.score(as_rows(x), y) for x, y in (samples, test))
    print(f"class agreement {agreement:.1%} (real test images: {of_real:.1%})")
    print(f"within-class deviation {deviation(*samples) / deviation(*test):.1%} of real images'")


if __name__ == "__main__":
    main()
