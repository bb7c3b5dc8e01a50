"""--config.KEY=VALUE, whose keys are known only once the config is loaded."""

import argparse
from collections.abc import Sequence

from jaxgan.settings import loading

PREFIX = "--config."


def accept_overrides(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(overrides={})
    parser.epilog = f"--config.KEY=VALUE sets any key of the config. {loading.LISTING_KEYS}"


def take_overrides(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The overrides by dotted key, and the other arguments. A bare key means true."""
    overrides, others, waiting = {}, [], ""
    for argument in arguments:
        if argument.startswith(PREFIX):
            key, equals, value = argument.removeprefix(PREFIX).partition("=")
            overrides[key], waiting = (value, "") if equals else ("true", key)
        elif waiting and not argument.startswith("--"):
            overrides[waiting], waiting = argument, ""
        else:
            others.append(argument)
    return overrides, others


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")
    return text.lower() in ("true", "1")
