"""Flags as people type them: with hyphens or underscores, and the nearest to one that is wrong."""

import argparse
import difflib
from collections.abc import Iterable, Sequence

from jaxgan.cli.flags.config_flags import PREFIX
from jaxgan.settings import loading


def respelt(argv: Sequence[str], parser: argparse.ArgumentParser) -> list[str]:
    """`argv` with each flag as `parser` spells it."""
    flags = {flag.replace("-", "_"): flag for flag in parser._option_string_actions}

    def one(argument: str) -> str:
        flag, equals, value = argument.partition("=")
        if flag.startswith(PREFIX) and loading.OPTIONS not in flag:
            return PREFIX + flag.removeprefix(PREFIX).replace("-", "_") + equals + value
        is_flag = flag.startswith("--")
        return flags.get(flag.replace("-", "_"), flag) + equals + value if is_flag else argument

    return list(map(one, argv))


def nearest_flag(flag: str, parser: argparse.ArgumentParser, takes_keys: bool) -> str:
    """Among the parser's flags, and the config's keys if it takes those. It may be empty."""
    word = flag.lstrip("-").replace("-", "_")
    meanings = {
        each.lstrip("-"): each
        for action in parser._actions
        if action.help != argparse.SUPPRESS
        for each in action.option_strings
    }
    if takes_keys:
        tasks = dict.fromkeys(loading.RECIPES.values())
        keys = [key for task in tasks for key in loading.flatten(loading.default_config(task))]
        by_ending = {key.rpartition(".")[2]: key for key in reversed(keys)}
        usual = {"data": "data.source", "dataset": "data.source", "epochs": "steps"}
        named = by_ending | dict(zip(keys, keys, strict=True)) | usual
        meanings = {name: f"{PREFIX}{key}" for name, key in named.items()} | meanings
    return meanings.get(nearest(word, meanings), "")


def nearest(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    longer = sorted((each for each in choices if word and each.startswith(word)), key=len)
    return next(iter(longer + difflib.get_close_matches(word, choices, n=1, cutoff=0.65)), "")
