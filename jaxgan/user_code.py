"""Running a user's Python files, and reporting their faults by line."""

import contextlib
import hashlib
import importlib.util
import linecache
import os
import pathlib
import sys
import sysconfig
import traceback
import types
from collections.abc import Iterator

from etils import epath

from jaxgan import registry
from jaxgan.errors import UserError
from jaxgan.io import files

# Frames in these folders say nothing about the user's own mistake.
_LIBRARIES = (
    str(pathlib.Path(__file__).parent) + os.sep,
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")),
    "<frozen",
)
_imported: set[str] = set()


def import_code(file: epath.PathLike) -> None:
    """Runs a file that registers networks, losses or tasks, as `--code` does."""
    path = files.absolute(file)
    if not path.is_file():
        raise UserError(f"There is no code file {file}. --code takes the path of a Python file.")
    with reporting_faults(f"The code file {path} failed"):
        run_file(path)
    _imported.add(os.path.realpath(path) if not files.is_remote(path) else str(path))


def digest() -> str:
    """Identifies the user's code in this process, wherever its files are kept."""
    paths = map(epath.Path, _imported | registry.registering_files())
    hashes = {hashlib.sha256(path.read_bytes()).digest() for path in paths if path.is_file()}
    return hashlib.sha256(b"".join(sorted(hashes))).hexdigest()[:12]


def is_own(file: str) -> bool:
    """Whether a file, or a notebook's cell, is the user's and not a library's or generated."""
    return bool(file) and file != "<string>" and not file.startswith(_LIBRARIES)


def is_own_class(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    return cls.__module__ == "__main__" or is_own(getattr(module, "__file__", None) or "")


def run_file(path: epath.Path) -> types.ModuleType:
    """Runs a file as a module of its own. While it runs, it can import the files beside it."""
    module = types.ModuleType(f"jaxgan_user_{path.stem}")  # The stem alone could hide a library.
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    sys.path.append(folder := str(path.parent))
    try:
        source = importlib.util.decode_source(path.read_bytes())
        # Tracebacks and digests then show what ran, even from a bucket or after an edit.
        linecache.cache[str(path)] = len(source), None, source.splitlines(True), str(path)
        exec(compile(source, str(path), "exec"), vars(module))
    finally:
        del sys.path[max(index for index, each in enumerate(sys.path) if each == folder)]
    return module


@contextlib.contextmanager
def reporting_faults(what: str) -> Iterator[None]:
    """Turns an exception into a UserError that starts with `what` and shows the user's lines."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
        lines = traceback.format_list(own) + traceback.format_exception_only(error)
        raise UserError(f"{what}:\n{''.join(lines).rstrip()}") from error
