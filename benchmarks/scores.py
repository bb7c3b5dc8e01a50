"""Shows that the scores rank damage, ignore the device count, and fit in memory.

    python -m benchmarks.scores damage PHOTOS
    python -m benchmarks.scores memory PHOTOS

PHOTOS is any image source. Nothing is read from, or left in, the cache of real statistics.
"""

import argparse
import itertools
import os
import resource
import sys
import tempfile
from collections.abc import Iterable, Iterator

import jax
import numpy as np
from PIL import Image, ImageFilter

from jaxgan.data.batches import evaluation_batches
from jaxgan.data.decoding import Preprocess
from jaxgan.data.sources import ImageSource, open_source
from jaxgan.devices import Devices
from jaxgan.metrics.scorer import Scorer
from jaxgan.settings import scoring


def blurred(image: np.ndarray, radius: float) -> np.ndarray:
    return np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(radius)))


def noisy(images: Iterable[np.ndarray], deviation: float) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    return (np.clip(image + rng.normal(0, deviation, image.shape), 0, 255) for image in images)


class Bench:
    def __init__(
        self, args: argparse.Namespace, features: str, real: ImageSource, device_count: int
    ) -> None:
        os.environ["JAXGAN_CACHE"] = tempfile.mkdtemp(dir=args.scratch)
        settings = scoring.defaults()
        settings.update(features=features, resnet_size=args.size, batch_size=args.batch_size)
        self.devices = Devices.of(jax.devices()[:device_count])
        self.scorer = Scorer(settings, real, Preprocess(args.size, 3), self.devices)

    def score(self, images: Iterable[np.ndarray], count: int) -> dict[str, float]:
        """`images` must run on to the end of the last batch."""
        images = iter(images)
        batches = (
            np.float32(list(itertools.islice(images, self.scorer.batch_size))) / 127.5 - 1
            for _ in itertools.count()
        )
        return self.scorer.score(map(self.devices.scatter, batches), count).scalars


def decoded(source: ImageSource, size: int) -> np.ndarray:
    return next(evaluation_batches(source, Preprocess(size, 3), batch_size=len(source)))["image"]


def damage(args: argparse.Namespace, photos: ImageSource) -> None:
    """Scores one set of photos, clean and damaged, against another."""
    count = min(args.samples, len(photos) // 2)
    order = np.random.default_rng(0).permutation(len(photos))
    real = photos.subset(order[:count])
    others = decoded(photos.subset(order[count : 2 * count]), args.size)
    copies = {"none": list(others)}
    copies |= {f"blur {radius}": [blurred(x, radius) for x in others] for radius in (1, 2, 4)}
    copies |= {f"noise {sd}": [x.astype(np.float32) for x in noisy(others, sd)] for sd in (10, 40)}
    print(f"{count} photos against {count} others, at {args.size} px")
    for features in (args.features, "swd"):
        bench = Bench(args, features, real, 1)
        results = {}
        for name, images in copies.items():
            results[name] = bench.score(itertools.cycle(images), count)
            show(name, results[name])
        sharded = Bench(args, features, real, 8).score(itertools.cycle(others), count)
        show("none, 8 devices", sharded)
        gap = max(abs(sharded[key] - value) for key, value in results["none"].items())
        print(f"Largest difference between 1 and 8 devices: {gap:.1e}")


def memory(args: argparse.Namespace, photos: ImageSource) -> None:
    """Scores noisy copies, which are made batch by batch as a generator's samples would be."""
    real = photos.subset(np.arange(args.real_samples or len(photos)) % len(photos))
    samples = noisy(itertools.cycle(decoded(photos, args.size)), 10)
    scalars = Bench(args, args.features, real, 1).score(samples, args.samples)
    show(f"{args.samples} against {len(real)}", scalars)
    unit = 1 if sys.platform == "darwin" else 1024
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9:.2f} GB")


def show(name: str, scalars: dict[str, float]) -> None:
    values = (f"{key.removeprefix('eval/')} {value:.5g}" for key, value in scalars.items())
    print(f"{name}: {', '.join(values)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=("damage", "memory"))
    parser.add_argument("photos")
    parser.add_argument("--features", choices=scoring.RESNETS, default="resnet18")
    parser.add_argument("--size", type=int, default=128, help="of the images and network input")
    parser.add_argument("--samples", type=int, default=50_000)
    parser.add_argument("--real_samples", type=int, default=0, help="memory: repeats the photos")
    parser.add_argument("--batch_size", type=int, default=32)
    args = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", 8)
    with tempfile.TemporaryDirectory() as args.scratch:
        {"damage": damage, "memory": memory}[args.part](args, open_source(args.photos))


if __name__ == "__main__":
    main()
