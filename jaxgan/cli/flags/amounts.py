"""Flags whose value is an amount of time or money."""

import argparse
import contextlib
import math


def add_price(parser: argparse.ArgumentParser, purpose: str) -> None:
    words = f"for all the machines, {purpose}"
    parser.add_argument("--price_per_hour", type=_price, default=0, metavar="P", help=words)


def at_least_zero(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise argparse.ArgumentTypeError("it must be a number, and at least 0")


def _price(text: str) -> float:
    if math.isinf(price := at_least_zero(text)):
        raise argparse.ArgumentTypeError("it must be finite")
    return price
