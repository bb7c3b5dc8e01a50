"""The `jaxgan` command: picks a sub-command, and turns its errors into exit statuses."""

import argparse
import logging
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from jaxgan.cli import (
    config_flags,
    console,
    evaluate,
    export,
    import_tfgan,
    inspect,
    pack,
    plan,
    predict,
    sample,
    train,
)
from jaxgan.data import storage_errors
from jaxgan.errors import Diverged, Stopped, Unavailable, UserError
from jaxgan.version import __version__

# Each has `add_arguments` and `run`, and imports JAX only inside `run`.
_COMMANDS = {
    "train": train,
    "inspect": inspect,
    "pack": pack,
    "sample": sample,
    "evaluate": evaluate,
    "predict": predict,
    "export": export,
    "import-tfgan": import_tfgan,
    "plan": plan,
}
FAILED, MISTAKE, DIVERGED, TRY_AGAIN, INTERRUPTED = 1, 2, 3, 75, 130

_log = logging.getLogger(__name__)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISTAKE, f"Error: {message}. See `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> None:
    args = _parse(sys.argv[1:] if argv is None else argv)
    with console.logging_to_stderr():
        try:
            _COMMANDS[args.command].run(args)
        except Stopped as stop:
            _log.warning("%s", stop)
            sys.exit(TRY_AGAIN)
        except KeyboardInterrupt:
            _fail("Interrupted.", INTERRUPTED)
        except Unavailable as error:
            _fail(f"Error: {error}", TRY_AGAIN)
        except UserError as error:
            _fail(f"Error: {error}", DIVERGED if isinstance(error, Diverged) else MISTAKE)
        except Exception as error:
            if plain := storage_errors.explain(error):
                _fail(f"Error: {plain}", MISTAKE)
            if isinstance(error, OSError) and error.filename:
                _fail(f"Error: Cannot use {error.filename}: {error.strerror}.", MISTAKE)
            _fail(traceback.format_exc(), FAILED)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="jaxgan", description="Train GANs, an LSTM and classifiers with JAX.")
    parser.add_argument("--version", action="version", version=f"jaxgan {__version__}")
    choices = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        module.add_arguments(
            choices.add_parser(name, help=summary, description=module.__doc__, allow_abbrev=False)
        )
    args, rest = parser.parse_known_args(argv)
    if "overrides" in args:
        args.overrides, rest = config_flags.take_overrides(rest)
    if rest:
        choices.choices[args.command].error(f"unknown arguments: {' '.join(rest)}")
    return args


def _fail(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr, flush=True)
    if "jax" in sys.modules:
        from jaxgan.training import hosts

        hosts.end_now(status)
    sys.exit(status)
