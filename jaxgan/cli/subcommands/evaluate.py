"""Score a trained model, or compare one source of images with another."""

import argparse
import json

from jaxgan.cli.flags import config_flags, host_flags, model_flags
from jaxgan.display import score_table
from jaxgan.settings import scoring

_FLAGS = ("features", "weights", "samples", "step", "image_size", "mistakes", "overrides")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "subject", metavar="MODEL_OR_IMAGES", help="a workdir, an export, or a source of images"
    )
    parser.add_argument("--source", help="the real data; by default the run's evaluation data")
    parser.add_argument("--features", choices=scoring.FEATURES[:-1], help="what compares images")
    parser.add_argument("--weights", metavar="PATH", help="the feature network's weights")
    parser.add_argument("--samples", type=int, metavar="N", help="how many images to score")
    model_flags.add_step(parser)
    parser.add_argument(
        "--image_size",
        type=int,
        metavar="N",
        help="compare two sources at this side, not at the smaller one's",
    )
    parser.add_argument(
        "--mistakes",
        default="",
        metavar="DIR",
        help="a new folder for a table and a sheet of the pictures that a classifier got wrong",
    )
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    config_flags.accept_overrides(parser)
    host_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    host_flags.join_hosts(args)
    from jaxgan.api.models import evaluate
    from jaxgan.training.cluster import hosts

    flags = {flag: getattr(args, flag) for flag in _FLAGS}
    results = evaluate(args.subject, args.source, **flags)
    if hosts.is_first():
        print(json.dumps(results) if args.json else score_table.as_text(results))
