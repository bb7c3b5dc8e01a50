"""Say what a run was trained on, how, and how it went; or compare several runs."""

import argparse
import json
import logging
from collections.abc import Sequence
from typing import Any

import tqdm

from jaxgan.cli.flags import host_flags, model_flags
from jaxgan.display import printable

_log = logging.getLogger(__name__)

_MOST_STARTS = 5
_WIDEST_CELL = 40
_MAIN_SETTINGS = ["batch_size", "seed", "loss", "model.blocks", "model.backbone", "model.width"]
_MAIN_SETTINGS += ["model.units", "data.image_size", "optimizer.schedule", "warm_start"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a workdir or an exported folder")
    parser.add_argument("--json", action="store_true", help="print all of it as a JSON list")
    parser.add_argument("--out", default="", metavar="FILE.png", help="draw the curves there")
    model_flags.add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    host_flags.stay_on_cpu()
    from jaxgan.api.comparing import compare, short_names

    entries = compare(args.runs, out=args.out, overwrite=args.overwrite)
    if args.json:
        print(json.dumps(entries, indent=2))
    else:
        print(_one(entries[0]) if len(entries) == 1 else _several(entries, short_names(entries)))
    if args.out:
        _log.info("Wrote %s.", args.out)


def _one(entry: dict[str, Any]) -> str:
    config, facts = entry["config"], entry["data"]
    kind = "run" if entry["kind"] == "workdir" else f"export ({entry['kind']})"
    recipe = f", from the recipe {entry['recipe']}" if entry["recipe"] else ""
    counts = {"examples": "examples", "training_characters": "characters", "held_out": "held out"}
    sizes = [f"{facts[key]:,} {unit}" for key, unit in counts.items() if facts.get(key)]
    sizes += [f"{len(names):,} classes"] if (names := facts.get("class_names")) else []
    rates = [key for key in config if key.endswith(("_lr", "learning_rate", "rate.peak"))]
    shown = [key for key in (*_MAIN_SETTINGS, *rates) if config.get(key, "") != ""]
    hours = f", after {tqdm.tqdm.format_interval(entry['hours'] * 3600)}" * bool(entry["hours"])
    scores = {k: v for k, v in entry["last"].items() if k.startswith(("loss", "eval/", "health/"))}
    rows = {
        "Folder": [entry["workdir"]],
        "Kind": [f"{entry['task']} {kind}{recipe}"],
        "Data": [config.get("data.source"), ", ".join(sizes)],
        "Settings": [f"{key}={config[key]}" for key in shown],
        "Step": [f"{entry['step']:,} of {config['steps']:,}{hours}"],
        "Saved": [", ".join(map(str, entry["checkpoints"]))],
        "Best": [
            f"{each['metric']} {each['score']:.4g} at step {each['step']:,}, in {each['path']}"
            for each in filter(None, [entry["best"], *entry["other_bests"]])
        ],
        "Last": [f"{key} {value:.4g}" for key, value in scores.items()],
        "Alarms": [f"step {each['step']:,}: {each['alarm']}" for each in entry["alarms"]],
        "Starts": _starts(entry["starts"]),
    }
    return "\n".join(
        f"{'' if number else title:10}{printable.name(line)}"
        for title, lines in rows.items()
        for number, line in enumerate(filter(None, lines))
    )


def _starts(starts: Sequence[dict[str, Any]]) -> list[str]:
    """The first, the latest, and any that changed something."""
    lines, hidden = [], 0
    for number, start in enumerate(starts):
        if number and not start["changes"] and number < len(starts) - _MOST_STARTS:
            hidden += 1
            continue
        devices, versions = start["devices"], start["versions"]
        lines += [
            f"{start['time']}, at step {start['step']:,}, on {devices['count']} x {devices['kind']}"
            f", with jaxgan {versions['jaxgan']} and JAX {versions['jax']}",
            *(f"  {line}" for line in [f"$ {start['command']}", *start["changes"]]),
        ]
    return lines + [f"and {hidden:,} that changed nothing; --json lists all"] * bool(hidden)


def _several(entries: Sequence[dict[str, Any]], names: Sequence[str]) -> str:
    """A row for each run."""
    keys = list(entries[0]["differences"])
    table = [["run", *keys, "step", "best", "at step", "over seeds"]]
    for name, entry in zip(names, entries, strict=True):
        top, seeds = entry["best"], entry["over_seeds"]
        table.append(
            [name, *(_cell(entry["differences"][key]) for key in keys), str(entry["step"])]
        )
        table[-1] += (
            [f"{top['metric']} {top['score']:.4g}", str(top["step"])] if top else ["-", "-"]
        )
        spread = seeds and f"{seeds['mean']:.4g} +- {seeds['deviation']:.2g}"
        table[-1].append(f"{spread} ({len(seeds['seeds'])} seeds)" if seeds else "-")
    table = [list(map(printable.name, row)) for row in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    if len({entry["best"]["method"] for entry in entries if entry["best"]}) > 1:
        lines.append("These runs were scored by different methods, so not all scores compare.")
    return "\n".join(lines)


def _cell(value: Any) -> str:
    text = "-" if value in (None, "") else str(value)
    return text if len(text) <= _WIDEST_CELL else f"...{text[3 - _WIDEST_CELL :]}"
