"""Score a trained model, or compare one source of images with another."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from jaxgan import files
from jaxgan.cli import config_flags, host_flags
from jaxgan.errors import UserError
from jaxgan.settings import scoring

if TYPE_CHECKING:
    from jaxgan.tasks.base import Report

_KEYS = {"source": "data.eval_source", "features": "eval.features", "weights": "eval.weights"}
_KEYS |= {"samples": "eval.samples", "image_size": "data.image_size"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "subject", metavar="MODEL_OR_IMAGES", help="a workdir, an export, or a source of images"
    )
    parser.add_argument("--source", help="the real data; by default the run's evaluation data")
    parser.add_argument("--features", choices=scoring.FEATURES[:-1], help="what compares images")
    parser.add_argument("--weights", metavar="PATH", help="the feature network's weights")
    parser.add_argument("--samples", type=int, metavar="N", help="how many images to score")
    parser.add_argument("--step", type=int, help="which checkpoint; by default the newest")
    parser.add_argument(
        "--image_size", type=int, metavar="N", help="compare two sources at this side, not at 128"
    )
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    config_flags.accept_overrides(parser)
    host_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    host_flags.join_hosts(args)
    from jaxgan.shipping import scores
    from jaxgan.training import hosts
    from jaxgan.training.program import keep_compilations

    keep_compilations()
    given = {key: getattr(args, flag) for flag, key in _KEYS.items()}
    overrides = {key: value for key, value in given.items() if value is not None} | args.overrides
    subject = files.absolute(args.subject)
    if (subject / "config.json").exists():
        if args.image_size is not None:
            raise UserError("A model is scored at its own size. Drop --image_size.")
        step, report = scores.score_model(subject, args.step, overrides)
        results = {"step": step} | _results(report)
    elif args.source:
        results = _results(scores.compare_sources(args.subject, overrides))
    else:
        raise UserError(
            f"{args.subject} is not a workdir or an export. If it holds images, name the real "
            "ones to compare them with: --source SOURCE."
        )
    if hosts.is_first():
        print(json.dumps(results) if args.json else _table(results))


def _results(report: "Report") -> dict[str, Any]:
    return {**report.scalars, **report.details, **report.method}


def _table(results: dict[str, Any]) -> str:
    width = max(map(len, results))
    return "\n".join(
        f"{key:{width}}  {f'{value:.5g}' if isinstance(value, float) else value}"
        for key, value in results.items()
    )
