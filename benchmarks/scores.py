"""Shows that the scores fit in memory, rank damage and ignore the device count.

    python -m benchmarks.scores PHOTOS [--only memory|damage]

PHOTOS is any image source. The status is 1 if a claim fails. The user's cache of real statistics
is neither read nor written.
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
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import ImageSource, open_source
from jaxgan.devices import Devices
from jaxgan.metrics.generative.scorer import Scorer
from jaxgan.settings import scoring

Claims = dict[str, bool]


class Bench:
    """A scorer whose network takes the images at their own size."""

    def __init__(self, features: str, real: ImageSource, size: int, device_count: int = 1) -> None:
        os.environ["JAXGAN_CACHE"] = tempfile.mkdtemp()
        settings = scoring.defaults()
        settings.update(features=features, resnet_size=size, batch_size=32)
        self.devices = Devices.of(jax.devices()[:device_count])
        self.scorer = Scorer(settings, real, Preprocess(size, 3), self.devices)

    def score(self, name: str, images: Iterator[np.ndarray], count: int) -> dict[str, float]:
        """`images` must run on to the end of the last batch."""
        batches = (
            np.array(list(itertools.islice(images, self.scorer.batch_size)), np.float32) / 127.5 - 1
            for _ in itertools.count()
        )
        scalars = self.scorer.score(map(self.devices.scatter, batches), count).scalars
        values = (f"{key.removeprefix('eval/')} {value:.5g}" for key, value in scalars.items())
        print(f"  {name}: {', '.join(values)}", flush=True)
        return scalars


def decoded(source: ImageSource, size: int) -> np.ndarray:
    return next(evaluation_batches(source, Preprocess(size, 3), batch_size=len(source)))["image"]


def blurred(images: Iterable[np.ndarray], radius: float) -> Iterator[np.ndarray]:
    blur = ImageFilter.GaussianBlur(radius)
    return (np.asarray(Image.fromarray(image).filter(blur)) for image in images)


def noisy(images: Iterable[np.ndarray], deviation: float) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    return (np.clip(image + rng.normal(0, deviation, image.shape), 0, 255) for image in images)


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def memory(args: argparse.Namespace, photos: ImageSource) -> Claims:
    """Scores noisy copies, made batch by batch as a generator's samples would be.

    What is kept of a sample does not depend on its size, and a batch's working memory does not
    depend on the count. So the long run is at a small size, and a short one at full size follows.
    """
    benches = []  # Kept alive, so that the last peak includes what the long run holds on to.
    for size, count in ((args.memory_size, args.samples), (scoring.defaults().resnet_size, 64)):
        real = photos.subset(np.arange(min(count, len(photos))))
        print(f"{count:,} samples against {len(real):,} photos, at {size} px")
        benches.append(Bench(args.features, real, size))
        benches[-1].score("noise 10", noisy(itertools.cycle(decoded(real, size)), 10), count)
        print(f"  peak memory of the process: {peak_gigabytes():.2f} GB")
    return {f"{args.samples:,} samples are scored within 4 GB": peak_gigabytes() < 4}


def damage(args: argparse.Namespace, photos: ImageSource) -> Claims:
    """Scores one set of photos, clean and damaged, against another.

    With few photos, FID's bias hides the damage.
    """
    count, size = min(args.photos_per_side, len(photos) // 2), args.damage_size
    order = np.random.default_rng(0).permutation(len(photos))
    real = photos.subset(order[:count])
    others = decoded(photos.subset(order[count : 2 * count]), size)
    claims = {}
    for features in (args.features, "swd"):
        print(f"{count:,} photos against as many others, at {size} px, by {features}")
        bench = Bench(features, real, size)
        goal, clean = bench.scorer.goal, bench.score("clean", itertools.cycle(others), count)
        for harm, amounts in ((blurred, (1.5, 3, 6)), (noisy, (30, 60, 120))):
            scores = [clean[goal]]
            for amount in amounts:
                images = harm(itertools.cycle(others), amount)
                scores.append(bench.score(f"{harm.__name__} {amount}", images, count)[goal])
            ratios = ", ".join(f"{score / scores[0]:.1f}" for score in scores[1:])
            claim = f"{goal} of {harm.__name__} copies doubles and goes on rising: {ratios} times"
            claims[claim] = 2 * scores[0] < scores[1] < scores[2] < scores[3]
        sharded = Bench(features, real, size, 8).score("8 devices", itertools.cycle(others), count)
        gap = abs(sharded[goal] / clean[goal] - 1)
        claims[f"{goal} is the same on 1 and 8 devices, to a relative {gap:.0e}"] = gap < 1e-4
    return claims


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos")
    parser.add_argument("--only", choices=("memory", "damage"))
    parser.add_argument("--features", choices=scoring.RESNETS, default="resnet18")
    parser.add_argument("--samples", type=int, default=50_000, help="for the memory figure")
    parser.add_argument("--memory_size", type=int, default=32)
    parser.add_argument("--photos_per_side", type=int, default=1280, help="for the damage table")
    parser.add_argument("--damage_size", type=int, default=96)
    args = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", 8)
    photos, claims = open_source(args.photos), {}
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        for part in (memory, damage):  # Memory first, since a process's peak never falls.
            if args.only in (None, part.__name__):
                claims |= part(args, photos)
    for claim, holds in claims.items():
        print(f"{'holds' if holds else 'FAILS'}: {claim}")
    sys.exit(not all(claims.values()))


if __name__ == "__main__":
    main()
