"""Times each model's training step on one device, beside PyTorch's, within a time limit.

    python -m benchmarks.accelerator [--models sagan lstm] [--small] [--json FILE]

It needs JAX, Flax, Optax and ml-collections, and PyTorch for the peers. It needs no data.
"""

import argparse
import importlib.util
import itertools
import json
import pathlib
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

from benchmarks import commands
from benchmarks.step_sizes import MODELS, settings_of

Row = dict[str, Any]

FORMS = ("default", "literal", "dilated", "transposed", "phases", "products")
PEERS = {"sagan": "PyTorch, compiled", "lstm": "PyTorch's nn.LSTM"}
HEADER = """| Model | Form | Examples a second | Share of peak | Memory, GiB | jaxgan's lead |
|---|---|---|---|---|---|"""


def workers(args: argparse.Namespace) -> Iterator[tuple[Row, list[str]]]:
    """Each worker's label and arguments. The most wanted come first, in case time runs out."""
    first, *others = args.forms

    def ours(model: str, form: str, *flags: str) -> tuple[Row, list[str]]:
        worker = ["benchmarks.steps_jaxgan", model, f"--form={form}", *["--small"] * args.small]
        return {"model": model, "form": form}, [*worker, *flags]

    for model in args.models:
        yield ours(model, first)
        if model in PEERS and importlib.util.find_spec("torch"):
            yield {"model": model, "form": PEERS[model]}, peer_arguments(model, args.small)
    for model, form in itertools.product(args.models, others):
        if model != "lstm":
            yield ours(model, form, f"--except_form={first}")


def peer_arguments(model: str, small: bool) -> list[str]:
    settings = settings_of(model, small)
    names = {"batch_size": "batch_size", "data.image_size": "image_size"}
    names |= {"model.width": "width", "model.units": "units"}
    flags = [f"--{flag}={settings[key]}" for key, flag in names.items() if key in settings]
    return [f"benchmarks.{model}_torch", *flags]


def run_worker(label: Row, arguments: list[str], seconds: float) -> list[Row]:
    """The rows that it printed. Each worker is a process, so that it has the device to itself."""
    command, problem = [sys.executable, "-m", *arguments], ""
    try:
        done = subprocess.run(command, cwd=commands.ROOT, stdout=subprocess.PIPE, timeout=seconds)
        output, problem = done.stdout, "failed" if done.returncode else ""
    except subprocess.TimeoutExpired as late:
        output, problem = late.stdout or b"", "ran out of time"
    rows = [label | json.loads(line) for line in output.splitlines() if line.startswith(b"{")]
    return rows + [label | {"problem": problem}] * bool(problem)


def line_of(row: Row, ours: float | None) -> str:
    """`ours` is jaxgan's first rate for the model, which a peer's row is compared with."""
    is_peer = row["form"] in PEERS.values() and "rate" in row
    cells = [
        row["model"],
        row["form"] + " (default)" * row.get("is_default", False),
        row.get("problem") or f"{row['rate']:,.1f}",
        f"{row['share_of_peak']:.0%}" if "share_of_peak" in row else "",
        f"{row['bytes'] / 2**30:.2f}" if row.get("bytes") else "",
        f"{ours / row['rate']:.2f}x" if ours and is_peer else "",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--small", action="store_true", help="sizes to try on a CPU")
    parser.add_argument("--minutes", type=float, default=7.5, help="then it reports what it has")
    parser.add_argument("--json", type=pathlib.Path, metavar="FILE", help="also write the rows")
    args = parser.parse_args()

    deadline, rows = time.monotonic() + 60 * args.minutes, []
    if not importlib.util.find_spec("torch"):
        print("PyTorch is not installed, so the peers are left out.", file=sys.stderr)
    print(HEADER, flush=True)
    for label, arguments in workers(args):
        for row in run_worker(label, arguments, max(deadline - time.monotonic(), 0)):
            rows.append(row)
            first = next(each for each in rows if each["model"] == row["model"])
            print(line_of(row, first.get("rate")), flush=True)
        if args.json:
            args.json.write_text(json.dumps(rows, indent=1))
    print("", *dict.fromkeys(row["device"] for row in rows if "device" in row), sep="\n")
    if any("problem" in row for row in rows):
        raise SystemExit(
            "Some rows are missing. To give them time, name fewer --models or --forms."
        )


if __name__ == "__main__":
    main()
