"""Write a trained model, without its optimiser, for use elsewhere."""

import argparse

from jaxgan.cli.flags import host_flags, model_flags

_OTHER_NAMES = {"savedmodel": "saved_model", "tflite": "litert"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a workdir or an exported folder")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder")
    parser.add_argument(
        "--format",
        choices=("safetensors", "stablehlo", "saved_model", "litert", "torch"),
        type=lambda name: _OTHER_NAMES.get(name.lower(), name.lower()),
        default="safetensors",
        help="stablehlo, saved_model and litert add a program that runs without jaxgan; litert is "
        "for phones and browsers, and gives a GAN a web page; torch gives a translator's weights "
        "under PyTorch's names",
    )
    model_flags.add_step(parser)


def run(args: argparse.Namespace) -> None:
    host_flags.stay_on_cpu()
    from jaxgan.api.models import export

    export(args.model, args.out, args.format, step=args.step)
