"""Times a snapshot of FFHQ-256's sizes from import to training: `python -m benchmarks.snapshot`.

Its weights are seeded, and it is written under $TMPDIR. Each part is a command of its own, so its
time includes starting and compiling.
"""

import argparse
import concurrent.futures
import math
import pathlib
import sys
import tempfile

import numpy as np

from benchmarks import commands
from jaxgan.pretrained.stylegan_file import read_snapshot
from tests.pretrained import snapshot_writer

FFHQ_256 = snapshot_writer.Recipe(
    256, z_dim=512, w_dim=512, channel_base=16384, channel_max=512, mapping_layers=8, group=8
)
PARTS = ("import", "sample", "train")


def write_snapshot(path: pathlib.Path) -> None:
    path.write_bytes(snapshot_writer.dumps(FFHQ_256.snapshot()))
    for name, network in read_snapshot(str(path)).items():
        stored = ("noise_const", "w_avg")
        count = sum(x.size for key, x in network.arrays.items() if not key.endswith(stored))
        print(f"{name} has {count:,} parameters.")
    print(f"The file has {math.ceil(path.stat().st_size / 1e6)} MB. {commands.hardware()}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--until", choices=PARTS, default="train", help="the last part to run")
    parser.add_argument("--batch_size", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        snapshot, model = pathlib.Path(folder) / "ffhq256.pkl", f"{folder}/imported"
        # In a process of its own, since a child's peak memory starts from its parent's.
        with concurrent.futures.ProcessPoolExecutor(1) as pool:
            pool.submit(write_snapshot, snapshot).result()
        photos = np.random.default_rng(0).integers(0, 256, (16, 256, 256, 3), np.uint8)
        np.savez(f"{folder}/photos.npz", images=photos)
        settings = {"warm_start": model, "data.source": f"{folder}/photos.npz", "steps": 1}
        settings |= {"batch_size": args.batch_size, "preview_size": 4}
        jaxgan = [sys.executable, "-m", "jaxgan"]
        train = commands.train_command("stylegan2.py:finetune", f"{folder}/run", settings)
        lines = {
            "import": [*jaxgan, "import-stylegan", str(snapshot), "--out", model],
            "sample": [*jaxgan, "sample", model, "--seeds", "0-3", "--out", f"{folder}/grid.png"],
            "train": [*train, "--mode=train"],
        }
        for part in PARTS[: PARTS.index(args.until) + 1]:
            outcome = commands.measure(lines[part])
            print(f"{part}: {outcome.seconds:.1f} s, {outcome.peak_gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
