"""Times each model's training step on one device, beside PyTorch's, within a time limit.

    python -m benchmarks.accelerator [--models sagan lstm] [--small] [--json FILE]

It needs JAX, Flax, Optax and ml-collections, and PyTorch for the peers. It needs no data.
"""

import argparse
import importlib.util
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

FORMS = ("default", "literal", "dilated", "phases", "products")
PEERS = {"sagan": "PyTorch, compiled", "lstm": "PyTorch's nn.LSTM"}
HEADER = """| Model | Form | Examples a second | Share of peak | Memory, GiB | Against PyTorch |
|---|---|---|---|---|---|"""


def workers(args: argparse.Namespace) -> Iterator[tuple[Row, list[str]]]:
    """Each worker's label and arguments. The most wanted come first, in case time runs out."""
    ours = ["benchmarks.steps_jaxgan", *["--small"] * args.small, "--models"]
    first, *others = args.forms
    yield {"model": ", ".join(args.models), "form": first}, [*ours, *args.models, "--forms", first]
    if importlib.util.find_spec("torch"):
        for model in (model for model in args.models if model in PEERS):
            yield {"model": model, "form": PEERS[model]}, peer_arguments(model, args.small)
    else:
        print("PyTorch is not installed, so the peers are left out.", file=sys.stderr)
    for model in (model for model in args.models if others and model != "lstm"):
        flags = [model, "--forms", *others, "--except_form", first]
        yield {"model": model, "form": "the other forms"}, [*ours, *flags]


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


def table(rows: list[Row]) -> Iterator[str]:
    peers = {row["model"]: row.get("rate") for row in rows if row["form"] in PEERS.values()}
    yield HEADER
    for row in sorted(rows, key=lambda row: row["model"]):
        peer = peers.get(row["model"])
        cells = [
            row["model"],
            row["form"] + " (default)" * row.get("is_default", False),
            row.get("problem") or f"{row['rate']:,.1f}",
            f"{row['share_of_peak']:.0%}" if "share_of_peak" in row else "",
            f"{row['bytes'] / 2**30:.2f}" if row.get("bytes") else "",
            f"{row['rate'] / peer:.2f}x" if peer and "rate" in row else "",
        ]
        yield f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--small", action="store_true", help="sizes to try on a CPU")
    parser.add_argument("--minutes", type=float, default=7.5, help="then it reports what it has")
    parser.add_argument("--json", type=pathlib.Path, metavar="FILE", help="also write the rows")
    args = parser.parse_args()

    deadline, rows = time.monotonic() + 60 * args.minutes, []
    for label, arguments in workers(args):
        print(f"Timing {label['model']}: {label['form']}.", file=sys.stderr, flush=True)
        rows += run_worker(label, arguments, max(deadline - time.monotonic(), 0))
        if args.json:
            args.json.write_text(json.dumps(rows, indent=1))
    print(*dict.fromkeys(row["device"] for row in rows if "device" in row), sep="\n")
    print("", *table(rows), sep="\n")
    if any("problem" in row for row in rows):
        raise SystemExit(
            "Some rows are missing. To give them time, name fewer --models or --forms."
        )


if __name__ == "__main__":
    main()
