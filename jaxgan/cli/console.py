"""Standard error shows jaxgan's own messages and progress, but not its libraries' logs."""

import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any, TextIO

from jaxgan.display import printable, progress


class _Escaping:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(printable.text(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def escaping_stdout(*, verbatim: bool) -> Iterator[None]:
    """Escapes control characters in what is printed. `verbatim` exempts files and pipes."""
    stream = sys.stdout if verbatim and not sys.stdout.isatty() else _Escaping(sys.stdout)
    with contextlib.redirect_stdout(stream):
        yield
    sys.stdout.flush()  # So that a full disk shows here, and not as the interpreter ends.


@contextlib.contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Shows jaxgan's log, and with JAXGAN_VERBOSE=1 those of its libraries too."""
    if not os.environ.get("JAXGAN_VERBOSE"):
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        # TensorFlow only reads files here, and announces these kernels at any log level.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
        for library in ("absl", "asyncio", "tensorflow", "huggingface_hub", "gcsfs"):
            logging.getLogger(library).disabled = True
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # After a failed save.
    with progress.shown():
        yield
