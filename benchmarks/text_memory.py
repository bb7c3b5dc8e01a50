"""Shows that a 1 GB text trains within 4 GB of memory: `python -m benchmarks.text_memory`.

The text is the dearest kind: nearly every byte is a character, yet so many are distinct that each
id takes two bytes. It is written under $TMPDIR. The status is 1 if the run needs more.
"""

import argparse
import pathlib
import random
import string
import sys
import tempfile

from benchmarks import commands

LIMIT_GIGABYTES = 4


def write_text(path: pathlib.Path, megabytes: int) -> None:
    rare = "".join(chr(0x4E00 + i) for i in range(300)).encode()
    common = random.Random(0).choices(string.ascii_letters + "      \n", k=10**6 - len(rare))
    megabyte = rare + "".join(common).encode()
    with path.open("wb") as file:
        for _ in range(megabytes):
            file.write(megabyte)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = pathlib.Path(folder) / "text.txt"
        write_text(source, args.megabytes)
        settings = {"data.source": source, "steps": args.steps}
        run = commands.measure(
            commands.train_command("char_lstm.py:quick", f"{folder}/run", settings)
        )
    print(f"{run.peak_gigabytes:.2f} GB for a text of {args.megabytes:,} MB")
    sys.exit(run.peak_gigabytes > LIMIT_GIGABYTES)


if __name__ == "__main__":
    main()
