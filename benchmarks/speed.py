"""Runs jaxgan and its peers in turn on the same shapes, and prints one table.

    python -m benchmarks.speed [sagan64 sagan16 stylegan2 lstm loop start v5e-32 v2-128]

Peers are installed from PyPI by uv, unless --tfgan_python or --torch_python names an environment
that has them. Run it on an idle machine. JAX uses a GPU or a TPU if there is one.
"""

import argparse
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks import commands
from jaxgan.io import files

PEERS = {
    "tfgan": (
        "3.10",
        "tensorflow-gan==2.1.0 tensorflow-cpu==2.15.1 tensorflow-probability==0.23.0 pillow "
        "tensorflow-hub==0.15.0 tensorflow-datasets==4.9.4 tensorflow-metadata==1.14.0 "
        "setuptools==79.0.1 numpy==1.26.4",
    ),
    "torch": ("3.11", "torch==2.13.0 numpy"),
}
# NVIDIA's PyTorch step, without augmentation, took as long as this much of a large matrix product.
NVIDIA_GIGAFLOP = 2200


class Timing(NamedTuple):
    name: str
    values: list[float]
    gigabytes: float = 0
    unit: str = "s"

    def __str__(self) -> str:
        text = f"{self.name}: {statistics.median(self.values):.3g} {self.unit}"
        if len(self.values) > 1:
            text += f" ({min(self.values):.3g} to {max(self.values):.3g})"
        return text + (f", {self.gigabytes:.1f} GB" if self.gigabytes else "")


Rows = Iterator[tuple[str, Timing, Timing]]


def peer_python(name: str, args: argparse.Namespace) -> str:
    if given := getattr(args, f"{name}_python"):
        return given
    version, packages = PEERS[name]
    folder = str(files.cache_folder("peers") / name)
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "-p", version, folder], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "-p", folder, *packages.split()], check=True)
    return f"{folder}/bin/python"


def worker(name: str, python: str, module: str, *flags: str) -> Timing:
    run = commands.measure([python, "-m", f"benchmarks.{module}", *flags])
    return Timing(name, json.loads(run.output.splitlines()[-1])["seconds"], run.peak_gigabytes)


def sagan(width: int, args: argparse.Namespace) -> Rows:
    steps = 5 if width == 64 else 15
    python = peer_python("tfgan", args)
    theirs = worker("TF-GAN", python, "sagan_tfgan", f"--width={width}", f"--steps={steps}")
    title = f"SAGAN 128 px, width {width}, batch 8"
    yield title, sagan_in_the_loop(width, steps, reuse_fakes=False), theirs
    if args.reuse_fakes:
        yield f"{title}, reusing fakes", sagan_in_the_loop(width, steps, reuse_fakes=True), theirs


def sagan_in_the_loop(width: int, steps: int, reuse_fakes: bool) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"data.source": noise_images(folder, 128, classes=1000), "model.width": width}
        settings |= {"batch_size": 8, "steps": 1 + steps, "reuse_fakes": reuse_fakes}
        return in_the_loop("sagan.py", folder, settings)


def noise_images(folder: str, side: int, classes: int) -> str:
    images = np.random.default_rng(0).integers(0, 256, (1000, side, side, 3), np.uint8)
    np.savez(path := f"{folder}/noise.npz", images=images, labels=np.arange(1000) % classes)
    return path


def in_the_loop(config: str, folder: str, settings: dict[str, object]) -> Timing:
    """The seconds of each step but the first, as `jaxgan train` logs them."""
    quiet = {"eval.features": "none", "average.standing_batches": 1, "preview_size": 1}
    settings = settings | quiet | {"log_every": 1}
    run = commands.measure(commands.train_command(config, f"{folder}/run", settings))
    seconds = [1 / rate for rate in commands.logged(f"{folder}/run", "steps_per_second")[1:]]
    return Timing("jaxgan", seconds, run.peak_gigabytes)


def stylegan2(args: argparse.Namespace) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"data.source": noise_images(folder, 32, classes=5), "data.image_size": 32}
        settings |= {"batch_size": 8, "steps": 17, "augment.kinds": ""}
        before = product_gigaflops()
        ours = in_the_loop("stylegan2.py", folder, settings)
    # The 16 steps are one cycle of the lazy penalties, so their mean counts, not their median.
    ours = ours._replace(values=[statistics.mean(ours.values)])
    rate = statistics.mean([before, product_gigaflops()])
    theirs = Timing(f"{NVIDIA_GIGAFLOP} GFLOP at {rate:.0f} GFLOP/s", [NVIDIA_GIGAFLOP / rate])
    yield "StyleGAN2 32 px, batch 8", ours, theirs


def product_gigaflops() -> float:
    matrix = np.ones((2048, 2048), np.float32)
    return 2 * len(matrix) ** 3 / min(timeit.repeat(lambda: matrix @ matrix, number=1)) / 1e9


def lstm(args: argparse.Namespace) -> Rows:
    ours = worker("jaxgan", sys.executable, "lstm_jaxgan", "--steps=15")
    title = "LSTM 2 x 1024, batch 32"
    yield title, ours, worker("torch", peer_python("torch", args), "lstm_torch", "--steps=15")
    yield title, ours, worker("flax", sys.executable, "lstm_flax", "--steps=3")


def loop(args: argparse.Namespace) -> Rows:
    for config, flags in {
        "sagan.py:quick": ["--config.log_every=16"],  # One cycle of its penalties.
        "char_lstm.py:quick": ["--config.log_every=5", "--config.data.source=LICENSE"],
        "classifier.py:quick": ["--config.log_every=2"],
    }.items():
        command = [sys.executable, "-m", "benchmarks.loop_overhead", f"--config={config}", *flags]
        found = json.loads(commands.measure(command).output)
        yield config, Timing("the loop", found["loop"]), Timing("bare updates", found["bare"])


def start(args: argparse.Namespace) -> Rows:
    def to_first_step(workdir: pathlib.Path) -> float:
        command = commands.train_command("sagan.py:quick", workdir, {"log_every": 1})
        variables = {**os.environ, "JAXGAN_CACHE": str(workdir.parent / "cache")}
        began, first = time.perf_counter(), workdir / "metrics.jsonl"
        with subprocess.Popen(command, env=variables, cwd=commands.ROOT) as trainer:
            while not (first.exists() and first.stat().st_size) and trainer.poll() is None:
                time.sleep(0.05)
            trainer.kill()
        return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as folder:
        first, second = (to_first_step(pathlib.Path(folder, name)) for name in "ab")
    yield (
        "sagan.py:quick, to its first step",
        Timing("second start", [second]),
        Timing("first", [first]),
    )


def compiled_for(tpu: str, args: argparse.Namespace) -> Rows:
    def estimate(name: str, *flags: str) -> Timing:
        command = [sys.executable, "-m", "jaxgan", "plan", "--config=sagan.py", f"--tpu={tpu}"]
        command += [f"--hlo={args.hlo}/{tpu}-{name}"] if args.hlo else []
        output = commands.measure([*command, "--json", *flags]).output
        print(name, output, file=sys.stderr)
        cycles = json.loads(output)["estimated_cycles_per_step"]
        return Timing(name, [cycles / 1e6], unit="M cycles")

    ours = estimate("jaxgan")
    literal = estimate("literal", "--config.folding=literal", "--config.precision=float32")
    yield f"SAGAN for {tpu}, the compiler's estimate", ours, literal


WORK = {
    "sagan64": lambda args: sagan(64, args),
    "sagan16": lambda args: sagan(16, args),
    "stylegan2": stylegan2,
    "lstm": lstm,
    "loop": loop,
    "start": start,
    "v5e-32": lambda args: compiled_for("v5e-32", args),
    "v2-128": lambda args: compiled_for("v2-128", args),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"some of {', '.join(WORK)}; by default all")
    parser.add_argument("--tfgan_python")
    parser.add_argument("--torch_python")
    parser.add_argument("--hlo", metavar="DIR", help="keep the compiled TPU programs here")
    parser.add_argument("--reuse_fakes", action="store_true", help="add a row for that option")
    args = parser.parse_args()
    if unknown := set(args.work) - WORK.keys():
        parser.error(f"unknown work: {', '.join(unknown)}")
    # In a process of its own, which lets go of any TPU before the trainer needs it.
    probe = "import jax; print('JAX', jax.__version__, 'on', jax.devices())"
    print(f"{commands.hardware()}; {commands.measure([sys.executable, '-c', probe]).output}")
    print("| Work | Median (range), peak memory | Against | Ratio |\n|---|---|---|---|")
    for name in args.work or WORK:
        for title, ours, theirs in WORK[name](args):
            ratio = statistics.median(theirs.values) / statistics.median(ours.values)
            print(f"| {title} | {ours} | {theirs} | {ratio:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
