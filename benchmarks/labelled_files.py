"""Shows how opening labelled files scales: `python -m benchmarks.labelled_files`.

Each set is a Kaggle-style train.csv, whose ids lack the folder and the suffix, with tiny PNGs. It
is written under $TMPDIR and opened as training opens it, in a new process: first with an empty
cache, and then again. The status is 1 if CPU time or memory for each file grows by more than half
from the smaller set.
"""

import argparse
import json
import os
import pathlib
import resource
import sys
import tempfile
import time
import zipfile

import numpy as np
import psutil

from benchmarks import commands
from jaxgan.data import sources
from jaxgan.display import pictures

CLASSES = 100
MOST_GROWTH = 1.5


def write_set(folder: pathlib.Path, count: int) -> None:
    """Writes `set.zip`, and the same files in `set/`."""
    picture = pictures.encode_png(np.zeros((4, 4, 3), np.uint8))
    rows = "".join(f"p{n},class {n % CLASSES}\n" for n in range(count))
    files = {f"train_images/p{n}.png": picture for n in range(count)}
    files["train.csv"] = f"id,label\n{rows}".encode()
    (folder / "set/train_images").mkdir(parents=True)
    with zipfile.ZipFile(folder / "set.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
            (folder / "set" / name).write_bytes(content)


def open_and_report(path: str) -> None:
    """Prints what opening adds to the process, without the cost of imports."""
    before, began = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
    resident = psutil.Process().memory_info().rss
    source = sources.open_source(path)
    after, seconds = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter() - began
    names = np.array(source.class_names)[source.labels].tolist()
    if names != [f"class {int(pathlib.Path(id).stem[1:]) % CLASSES}" for id in source.ids()]:
        sys.exit(f"The labels of {path} are wrong.")
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    peak = after.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([len(source), seconds, cpu, (peak - resident) / 1e6]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs=2, default=[20_000, 200_000])
    parser.add_argument("--open", help=argparse.SUPPRESS)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.open:
        return open_and_report(args.open)
    if args.write:  # In its own process, since a child inherits its parent's peak memory.
        return write_set(pathlib.Path(args.write[0]), int(args.write[1]))
    print(
        f"{commands.hardware()}\n| Source | Files | First, seconds | Again, seconds | Added "
        "memory, MB |"
    )
    script = [sys.executable, "-m", "benchmarks.labelled_files"]
    per_file: dict[str, list[np.ndarray]] = {"set": [], "set.zip": []}
    for count in args.counts:
        with tempfile.TemporaryDirectory() as folder:
            commands.measure([*script, "--write", folder, str(count)])
            for name, costs in per_file.items():
                command = [*script, "--open", os.path.join(folder, name)]
                cache = {"JAXGAN_CACHE": f"{folder}/cache"}
                first, again = (
                    json.loads(commands.measure(command, cache).output) for _ in range(2)
                )
                found, seconds, cpu, memory = first
                print(
                    f"| {name} | {found:,} | {seconds:.1f} | {again[1]:.1f} | {memory:.0f} |",
                    flush=True,
                )
                costs.append(np.array([cpu, memory]) / count)
    sys.exit(any((large > MOST_GROWTH * small).any() for small, large in per_file.values()))


if __name__ == "__main__":
    main()
