"""Compares each backbone's logits with timm's, on real weights and photos.

    python -m benchmarks.timm_agreement PHOTOS [--backbones NAME ...]

It needs PyTorch and timm, and downloads the weights. VGG's last map goes through timm's dense
layers, which jaxgan leaves out. The exit status is 1 if any logit is off by more than 1e-3.
"""

import argparse
import functools
import pathlib
import sys

import jax
import numpy as np
import timm
import torch
from PIL import Image, ImageOps

from jaxgan.models.vision.backbones import backbone, normalize
from jaxgan.pretrained.timm_weights import load_timm
from jaxgan.registry import BACKBONE_WEIGHTS

TOLERANCE = 1e-3
PHOTOS = 8


@torch.no_grad()
def compare(name: str, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """jaxgan's logits, and timm's."""
    source, pixels = BACKBONE_WEIGHTS[name], np.array(normalize(images))
    theirs = timm.create_model(source.removeprefix("timm/"), pretrained=True).eval()
    weights = load_timm(name, source)
    apply = functools.partial(backbone(name).apply, train=False, method="last_map")
    maps = np.array(jax.jit(apply)(weights.variables, pixels))
    if name.startswith("vgg"):
        ours = theirs.forward_head(torch.tensor(maps).permute(0, 3, 1, 2)).numpy()
    else:
        ours = maps.mean(axis=(1, 2)) @ weights.head["kernel"] + weights.head["bias"]
    return ours, theirs(torch.tensor(pixels).permute(0, 3, 1, 2)).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=pathlib.Path, help="a folder of JPEG files")
    usual = ["densenet201", "efficientnet_b0", "convnext_tiny", "vgg16"]
    parser.add_argument("--backbones", nargs="+", choices=BACKBONE_WEIGHTS, default=usual)
    args = parser.parse_args()
    paths = sorted(args.photos.rglob("*.jpg"))
    chosen = paths[:: max(len(paths) // PHOTOS, 1)][:PHOTOS]
    images = np.stack(
        [ImageOps.fit(Image.open(path).convert("RGB"), (224, 224)) for path in chosen]
    )
    errors = []
    for name in args.backbones:
        ours, theirs = compare(name, images)
        errors.append(np.abs(ours - theirs).max())
        largest = np.abs(theirs).max()
        print(
            f"{name:<18}differs by {errors[-1]:.1e}, in logits of up to {largest:.1f}", flush=True
        )
    sys.exit(not all(error <= TOLERANCE for error in errors))


if __name__ == "__main__":
    main()
