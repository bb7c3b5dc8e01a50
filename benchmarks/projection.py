"""How closely a GAN finds its own samples again, with their classes unknown.

python benchmarks/projection.py MODEL [--count 4] [--features pixels] [--weights PATH]
"""

import argparse
import time

import numpy as np

import jaxgan
from jaxgan.sampling.projection import STEPS, pixel_error

UNRELATED = 16

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("--count", type=int, default=4)
parser.add_argument("--steps", type=int, default=STEPS)
parser.add_argument("--features", default="resnet18")
parser.add_argument("--weights")
args = parser.parse_args()

model = jaxgan.load(args.model)
print("Seed  Error  Unrelated  Share  Class  Seconds  Compared")
for seed in range(args.count):
    # Samples of one class are the closest unrelated ones, so this is the harder measure.
    (label,) = model.latents(seed).labels
    own, *others = model.render(model.latents([seed, *range(1000, 1000 + UNRELATED)], label)).images
    unrelated = np.mean([pixel_error(other, own) for other in others])
    began = time.perf_counter()
    found = model.project(own, steps=args.steps, features=args.features, weights=args.weights)
    verdict = "found" if found.latents.labels[0] == label else "other"
    print(
        f"{seed:4} {found.error:6.1f} {unrelated:10.1f} {found.error / unrelated:6.0%}  {verdict} "
        f"{time.perf_counter() - began:8.0f}  {found.features}",
        flush=True,
    )
