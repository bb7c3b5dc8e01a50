"""Installs jaxgan with pip, and runs the README's commands as printed, outside the checkout.

    python -m benchmarks.readme PHOTOS BOOK --python python3.11 --source wheel
    python -m benchmarks.readme PHOTOS BOOK --python python3.14 --source git --seconds 60

PHOTOS has a folder for each class. What is installed is the last commit, with no version pinned.
With --seconds, each training is preempted that long after its first steps, and must save.
"""

import argparse
import os
import pathlib
import re
import shlex
import subprocess
import tempfile
import threading
import time

from benchmarks.commands import ROOT

PREEMPTED = 75
STATUSES = {"jaxgan train photos": 2}  # It trains nothing, and answers with advice.


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=pathlib.Path)
    parser.add_argument("book", type=pathlib.Path)
    parser.add_argument("--python", required=True)
    parser.add_argument("--source", choices=["wheel", "git"], required=True)
    parser.add_argument("--seconds", type=float)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        (folder / "photos").symlink_to(args.photos.resolve())
        (folder / "book.txt").symlink_to(args.book.resolve())
        install(args.python, args.source, folder / ".venv")
        os.environ.pop("PYTHONPATH", None)
        os.environ["PATH"] = f"{folder}/.venv/bin:{os.environ['PATH']}"
        os.environ.update(JAXGAN_CACHE=f"{folder}/.cache", HF_HUB_CACHE=f"{folder}/.hub")
        passed = [run(command, folder, args.seconds) for command in printed_commands()]
    raise SystemExit(not all(passed))


def install(python: str, source: str, venv: pathlib.Path) -> None:
    subprocess.run([python, "-m", "venv", venv], check=True)
    pip, package = [str(venv / "bin/pip"), "--quiet"], f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", f"--wheel-dir={venv}", package], check=True)
        (package,) = map(str, venv.glob("*.whl"))
    subprocess.run([*pip, "install", package], check=True)


def printed_commands() -> list[str]:
    """Those in blocks and those in sentences, in the README's order."""
    pattern = r"(?:^|`|&& )((?:python -m jaxgan\.main|jaxgan) (?:--|[a-z]+ |selftest)[^`\n]*)"
    text = (ROOT / "README.md").read_text()
    code = "\n".join(re.findall(r"(?s)```sh\n.*?```|`[^`\n]+`", text))
    return re.findall(pattern, code, re.MULTILINE)


def run(command: str, folder: pathlib.Path, seconds: float | None) -> bool:
    began, lines = time.monotonic(), []
    pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(shlex.split(command), cwd=folder, **pipe) as process:
        timer = threading.Timer(seconds or 0, process.terminate)
        for line in process.stdout:
            lines.append(line)
            if seconds is not None and "steps/s" in line and timer.ident is None:
                timer.start()
    preempted = timer.finished.is_set() and process.returncode == PREEMPTED
    timer.cancel()
    ending = "preempted" if preempted else f"status {process.returncode}"
    print(f"{ending:<10}{time.monotonic() - began:>6.0f} s  {command}", flush=True)
    passed = preempted or process.returncode == STATUSES.get(command, 0)
    if not passed or command in STATUSES:
        print("".join(lines[-20:]), flush=True)
    return passed


if __name__ == "__main__":
    main()
