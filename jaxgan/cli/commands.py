"""The `jaxgan` command: picks a sub-command, and turns its errors into exit statuses."""

import argparse
import contextlib
import functools
import importlib
import logging
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NoReturn

from jaxgan.cli import signals
from jaxgan.cli.flags import config_flags, spelling
from jaxgan.display import printable
from jaxgan.errors import Diverged, Stopped, Unavailable, UserError
from jaxgan.version import __version__

# Each has a module in subcommands/, which imports JAX only inside its `run`.
_COMMANDS = (
    "train",
    "show",
    "inspect",
    "pack",
    "sample",
    "project",
    "evaluate",
    "predict",
    "translate",
    "export",
    "import-tfgan",
    "import-stylegan",
    "import-torch",
    "plan",
    "selftest",
)
FAILED, MISTAKE, DIVERGED, TRY_AGAIN, INTERRUPTED = 1, 2, 3, 75, 130

_log = logging.getLogger(__name__)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISTAKE, f"Error: {printable.text(message)}. See `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None, *, command: Sequence[str] = ()) -> None:
    """Runs `command` + `argv`. Without `argv` it reads sys.argv, and may end the process."""
    if argv is None:  # It stays to the end, since those errors can come after the last message.
        sys.unraisablehook = functools.partial(_ignore_closed_loop, sys.unraisablehook)
    try:
        with signals.raising():
            _run([*command, *(sys.argv[1:] if argv is None else argv)])
        return
    except Stopped:
        message, status = "", TRY_AGAIN
    except KeyboardInterrupt:
        message, status = "Interrupted.", INTERRUPTED
    except signals.Terminated:
        message, status = "Stopped by SIGTERM. Run the same command again.", TRY_AGAIN
    except Exception as error:
        message, status = _explain(error)
    with contextlib.suppress(OSError):  # Either stream may be on a disk that is full.
        if message:
            print(printable.text(message), file=sys.stderr, flush=True)
        sys.stdout.flush()
    if argv is None:
        # An orderly exit would wait for other hosts, retries and the compiler. A library can also
        # crash as it is unloaded, and a launcher would then take a saved run for a failed one.
        os._exit(status)
    sys.exit(status)


def _run(argv: Sequence[str]) -> None:
    """Runs the command. The slow imports are in here, so that a signal during them is handled."""
    from jaxgan import environment, user_code
    from jaxgan.cli import console

    environment.initialize()
    args = _parse(argv)
    args.words = ["jaxgan", *argv]
    if args.command != "train" or args.mode in ("eval", "continuous_eval"):
        # JAX would take most of a GPU at once, and a trainer may be using it.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with console.logging_to_stderr(), console.escaping_stdout(verbatim=args.command == "sample"):
        for file in args.code:
            user_code.import_code(file)
        try:
            _module(args.command).run(args)
        except Stopped as stop:
            from jaxgan.training.cluster import hosts

            _log.warning("%s", stop)
            hosts.leave()  # Every host stops at the same step, so none waits long for the others.
            raise


def _ignore_closed_loop(hook: Callable[[Any], object], event: "sys.UnraisableHookArgs") -> None:
    """Drops the error that each of a checkpoint's reads or writes raises after one has failed."""
    if str(event.exc_value) != "Event loop is closed":
        hook(event)


def _explain(error: Exception) -> tuple[str, int]:
    from jaxgan.io import storage_errors

    plain = storage_errors.explain(error) or error
    if isinstance(plain, UserError):
        statuses = {Unavailable: TRY_AGAIN, Diverged: DIVERGED}
        return f"Error: {plain}", statuses.get(type(plain), MISTAKE)
    if isinstance(error, OSError) and error.filename:
        return f"Error: Cannot use {error.filename}: {error.strerror}.", MISTAKE
    return "".join(traceback.format_exception(error)), FAILED


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"jaxgan.cli.subcommands.{command.replace('-', '_')}")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="jaxgan", description="Train GANs, an LSTM and classifiers with JAX.")
    parser.add_argument("--version", action="version", version=f"jaxgan {__version__}")
    choices = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = _module(name)
        summary = (module.__doc__ or "").partition("\n")[0]
        command = choices.add_parser(
            name, help=summary, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        command.add_argument(
            "--code",
            action="append",
            default=[],
            metavar="FILE.py",
            help="import a file that registers your own networks, losses, terms or tasks",
        )
    if not argv or argv[0] == "help":
        argv = [*argv[1:2], "--help"]
    if argv[0] not in _COMMANDS and not argv[0].startswith("-"):
        parser.error(f"there is no command {argv[0]}{_hint(spelling.nearest(argv[0], _COMMANDS))}")
    command = choices.choices.get(argv[0], parser)
    args, rest = parser.parse_known_args(spelling.respelt(argv, command))
    if "overrides" in args:
        args.overrides, rest = config_flags.take_overrides(rest)
    if flags := [each.partition("=")[0] for each in rest if each.startswith("-")]:
        meant = spelling.nearest_flag(flags[0], command, "overrides" in args)
        command.error(f"there is no flag {flags[0]}{_hint(meant)}")
    if "stray" in args and len(rest) == 1:
        args.stray = rest.pop()
    if rest:
        command.error(f"unknown arguments: {' '.join(rest)}")
    if vars(args).get("overwrite") and not (args.out or vars(args).get("table")):
        command.error("--overwrite has no meaning without --out")
    return args


def _hint(meant: str) -> str:
    return f" (did you mean {meant}?)" if meant else ""
