"""Translate or upscale pictures of any sizes, each under its own name."""

import argparse
import dataclasses
import logging

from jaxgan.cli.flags import host_flags, model_flags, source_flags
from jaxgan.errors import UserError

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a workdir or an exported folder")
    source_flags.add_arguments(parser, without=source_flags.FOR_TRAINING)
    parser.add_argument(
        "--out", required=True, help="a folder, a .zip, or for one picture a .png or .jpg file"
    )
    parser.add_argument("--format", choices=("png", "jpg"), help="by default png")
    parser.add_argument("--reverse", action="store_true", help="take a CycleGAN's other direction")
    parser.add_argument("--tile", type=int, metavar="N", help="the side of a large picture's parts")
    parser.add_argument(
        "--half", choices=("left", "right"), help="translate this half of side-by-side pairs"
    )
    model_flags.add_step(parser)
    model_flags.add_overwrite(parser)
    host_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    host_flags.join_hosts(args)
    from jaxgan.api.models import load
    from jaxgan.api.sources import data_config
    from jaxgan.cli.samples import translations
    from jaxgan.data import sides, sources
    from jaxgan.io import inputs
    from jaxgan.tasks.translation.model import TranslationModel
    from jaxgan.training.program import enable_compilation_cache

    enable_compilation_cache()
    if not isinstance(model := load(args.model, args.step), TranslationModel):
        raise UserError(
            f"{args.model} is a {model.task.config.task} model, which translates nothing."
        )
    trained, data = (
        model.task.config.data,
        data_config(args.source, 1, source_flags.data_keys(args)),
    )
    own_range = trained.target_pixel_range if args.reverse else trained.pixel_range
    data.update(use_labels=False, pixel_range=data.pixel_range or own_range)
    source = sources.open_source(args.source, data, args.split)
    if args.half:
        sides.require_even_widths(source)
        source = dataclasses.replace(source, half=args.half)
    elif (half := model.task.facts.get("input_half")) and sides.has_two_squares(source).all():
        _log.warning("These look like pairs. To translate only their inputs, add --half=%s.", half)
    read = [*inputs.of_data(data), *inputs.of_config(model.task.config)]
    kind = translations.format_for(
        args.out, args.format, model.input_channels(not args.reverse) == 4
    )
    if model.keeps_channels:
        pictures = translations.as_they_are(source, kind)
    else:
        pictures = translations.at_their_sizes(source, model.input_channels(args.reverse))
    results = model.stream(pictures, reverse=args.reverse, tile=args.tile)
    scale = model.task.config.model.get("scale", 1)
    translations.write(args.out, source, results, kind, read, args.overwrite, scale)
    _log.info("Translated the %s to %s.", source.describe(), args.out)
