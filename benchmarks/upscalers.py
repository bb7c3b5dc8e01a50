"""Loads exported upscalers with spandrel, and compares their results and their speed with jaxgan's.

    python -m benchmarks.upscalers [--pictures N] [--side PIXELS]

It needs PyTorch and spandrel. The networks have their full sizes, and random weights. The exit
status is 1 if any pixel, from 0 to 1, is off by more than 1e-4.
"""

import argparse
import pathlib
import sys
import tempfile
import time

import jax
import numpy as np
import safetensors.torch
import spandrel
import torch
from spandrel.architectures.Compact import Compact
from spandrel.architectures.ESRGAN import ESRGAN

import jaxgan
from jaxgan.imports.translators import import_generator
from jaxgan.training.cluster import allocator

TOLERANCE = 1e-4
ROUNDS = 3
NETWORKS = {
    "compact, 16 convolutions, x4": lambda: Compact(num_conv=16, upscale=4),
    "compact, 32 convolutions, x2": lambda: Compact(num_conv=32, upscale=2),
    "compact, 16 convolutions, x1": lambda: Compact(num_conv=16, upscale=1),
    "rrdb, x4": lambda: ESRGAN(scale=4),
    "rrdb, x2": lambda: ESRGAN(in_nc=12, scale=4),
    "rrdb, x1": lambda: ESRGAN(in_nc=48, scale=4),
}


def both(network: torch.nn.Module, folder: pathlib.Path) -> tuple[jaxgan.Model, torch.nn.Module]:
    """jaxgan's model of these weights, and what spandrel makes of that model's export."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):  # So that every layer counts in the result.
            torch.nn.init.kaiming_normal_(
                layer.weight, a=0.25 if isinstance(network, Compact) else 1.5
            )
    safetensors.torch.save_file(network.state_dict(), file := folder / "first.safetensors")
    import_generator(str(file), folder / "model")
    jaxgan.export(folder / "model", folder / "export", "torch", quiet=True)
    theirs = spandrel.ModelLoader().load_from_file(folder / "export/model.safetensors")
    return jaxgan.load(folder / "model"), theirs.eval().model


@torch.inference_mode()
def in_torch(network: torch.nn.Module, picture: np.ndarray) -> torch.Tensor:
    pixels = torch.from_numpy(picture)[None].permute(0, 3, 1, 2) / 255
    return network(pixels)[0].clamp(0, 1).permute(1, 2, 0)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pictures", type=int, default=2, help="in each timed round")
    parser.add_argument("--side", type=int, default=128)
    args = parser.parse_args()
    allocator.tune_for_cpu()
    torch.manual_seed(0)
    shape = args.pictures, args.side, args.side, 3
    pictures, worst = np.random.default_rng(0).integers(0, 256, shape, np.uint8), 0.0
    for name, make in NETWORKS.items():
        with tempfile.TemporaryDirectory() as scratch:
            ours, theirs = both(make(), pathlib.Path(scratch))
        theirs = theirs.to(memory_format=torch.channels_last)  # Its quicker layout on a CPU.
        small = pictures[:1, :32, :48]
        found = (jax.jit(ours.signature().apply)(ours.weights, small)[0] + 1) / 2
        error = float(abs(found - in_torch(theirs, small[0]).numpy()).max())
        worst, seconds = max(worst, error), np.zeros((ROUNDS + 1, 2))
        for times in seconds:  # The first round compiles, and does not count.
            start = time.perf_counter()
            ours.translate(pictures)
            middle = time.perf_counter()
            for picture in pictures:
                (255 * in_torch(theirs, picture)).round().byte().numpy()
            times[:] = middle - start, time.perf_counter() - middle
        rates = len(pictures) / np.median(seconds[1:], axis=0)
        print(
            f"{name:30} differs by {error:.1e}  jaxgan {rates[0]:.2f} pictures/s  "
            f"PyTorch {rates[1]:.2f}  ratio {rates[0] / rates[1]:.2f}",
            flush=True,
        )
    sys.exit(not worst <= TOLERANCE)


if __name__ == "__main__":
    main()
