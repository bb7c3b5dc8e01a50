"""The flags of commands that take a trained model and write a file."""

import argparse


def add_step(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--step",
        type=_step,
        metavar="N|last|best",
        help="by default the best on held-out data, or of a GAN the newest healthy checkpoint",
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="let --out replace a file that is not jaxgan's"
    )


def _step(text: str) -> int | str:
    if text not in ("last", "best") and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a step's number, last or best")
    return int(text) if text.isdecimal() else text
