"""Say what a source of images holds, and what is wrong with it."""

import argparse
import json
from typing import Any

from jaxgan.cli.flags import model_flags, source_flags
from jaxgan.display import printable
from jaxgan.errors import UserError
from jaxgan.settings.images import size_in_words

_LINES_SHOWN = 20
_SPEED = (
    "{images_per_second:,.0f} images a second at {size} with the {resize} resize, "
    "on {threads} threads"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument("--out", default="", help="write a preview grid to this .png file")
    parser.add_argument(
        "--table",
        default="",
        metavar="F.csv",
        help="write each file with its label and split, to edit and give back as --labels_file",
    )
    model_flags.add_overwrite(parser)
    parser.add_argument(
        "--image_size", type=int, help="the side of preview images (96), or of timed ones (128)"
    )
    parser.add_argument(
        "--limit", type=int, default=0, help="decode only this many images, evenly spread"
    )
    parser.add_argument(
        "--speed", action="store_true", help="measure the images a second that this host can supply"
    )
    two = parser.add_argument_group("a translation's two sides")
    two.add_argument("--pairs", action="store_true", help="read them as pix2pix would")
    two.add_argument(
        "--target", default="", help="a second source; without --pairs, an unpaired one"
    )
    two.add_argument("--swap", action="store_true", help="take each side for the other")
    source_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from jaxgan.api.sources import inspect

    if args.pairs or args.target or args.swap:
        _inspect_sides(args)
        return

    flags = {
        flag: getattr(args, flag)
        for flag in ("out", "table", "image_size", "limit", "speed", "overwrite")
    }
    report = inspect(args.source, **flags, **source_flags.data_keys(args))
    if "doubts" in report:
        draft = "The table is a draft, so check it before you give it back:"
        print(json.dumps(report) if args.json else "\n- ".join([draft, *report["doubts"]]))
        return
    print(json.dumps(report, indent=2) if args.json else _in_words(report))
    any_good = len(report["problems"]) < report["checked"]
    if report["problems"] and not (args.skip_bad_images and any_good):
        raise UserError(
            f"{len(report['problems']):,} of {report['checked']:,} images cannot be read. "
            f"{report['problems'][0]}\n"
            "Mend them, or leave them out with --config.data.skip_bad_images=True."
        )


def _inspect_sides(args: argparse.Namespace) -> None:
    from jaxgan.api.sources import inspect_sides

    if args.table or args.limit or args.speed:
        raise UserError("--table, --limit and --speed are for one source. Inspect each side alone.")
    flags = {flag: getattr(args, flag) for flag in ("swap", "out", "image_size", "overwrite")}
    report = inspect_sides(
        args.source, args.target, paired=args.pairs, **flags, **source_flags.data_keys(args)
    )
    lines = [
        f"{role.title():10}{side['examples']:,} pictures of {side['channels']} channels, from "
        + f"the {side['half']} halves of " * bool(side["half"])
        + printable.name(side["source"])
        for role in ("inputs", "targets")
        for side in [report[role]]
    ]
    print(json.dumps(report, indent=2) if args.json else "\n".join(lines))


def _speed(speed: dict[str, Any]) -> str:
    size = speed["image_size"]
    sides = size if isinstance(size, list) else [size, size]
    return _SPEED.format(**speed, size=size_in_words(sides))


def _in_words(report: dict[str, Any]) -> str:
    classes = [
        f"{name} ({count:,})"
        for name, count in zip(report["classes"], report["class_counts"], strict=True)
    ]
    splits = [f"{name} ({n:,})" if n else name for name, n in report["splits"].items()]
    kind = ", several for each image" if report["multi_label"] else ""
    sizes = dict.fromkeys("x".join(map(str, size)) for size in report["sizes"].values())
    transparent = report["transparent"]
    rows = {
        "Source": [report["source"]],
        "Layout": [report["layout"]],
        "Split": [report["split"]] if report["split"] else [],
        "Splits": splits + [f"from {report['split_rule']}"] * bool(report["split_rule"]),
        "Examples": [f"{report['examples']:,}, of which {report['checked']:,} were decoded"],
        "Classes": [f"{len(classes):,}{kind}", *classes] if classes else ["none"],
        "Sizes": [" to ".join(sizes) + ", width first"] if sizes else [],
        "Formats": [f"{name} ({count:,})" for name, count in report["formats"].items()],
        "Colour": ["grey" if report["channels"] == 1 else f"RGB, with {report['grey']:,} grey"],
        "Alpha": [f"{transparent:,} with transparency"] if transparent else [],
        "Copies": [f"{report['copies']:,} are identical to others"] if report["copies"] else [],
        "Speed": [_speed(report["speed"])] if "speed" in report else [],
        "Notices": report["notices"],
        "Warnings": report["warnings"],
        "Left out": report["left_out"],
        "Problems": report["problems"] or ["none"],
    }
    lines = []
    for title, entries in rows.items():
        hidden = len(entries) - _LINES_SHOWN
        shown = entries[:_LINES_SHOWN] + [f"and {hidden:,} more; --json lists all"] * (hidden > 0)
        lines += [
            f"{'' if row else title:10}{printable.name(entry)}" for row, entry in enumerate(shown)
        ]
    return "\n".join(lines)
