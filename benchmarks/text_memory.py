"""Shows that a 1 GB text trains within 4 GB of memory: `python -m benchmarks.text_memory`.

The text is the dearest kind: nearly every byte is a character, yet so many are distinct that each
id takes two bytes. It is written under $TMPDIR. The status is 1 if the run needs more.
"""

import argparse
import json
import pathlib
import random
import resource
import string
import subprocess
import sys
import tempfile

LIMIT_BYTES = 4 * 10**9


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
        flags = [
            "--config=configs/char_lstm.py:quick",
            f"--config.data.source={source}",
            f"--config.steps={args.steps}",
            f"--workdir={folder}/run",
        ]
        subprocess.run([sys.executable, "-m", "jaxgan.main", *flags], check=True)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
    print(json.dumps({"text_bytes": args.megabytes * 10**6, "peak_bytes": peak}))
    sys.exit(peak > LIMIT_BYTES)


if __name__ == "__main__":
    main()
