"""Standard error shows jaxgan's own notices and progress, not its libraries' chatter."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator

import tqdm


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.tqdm.write(self.format(record), file=sys.stderr)
        sys.stderr.flush()


@contextlib.contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Set JAXGAN_VERBOSE=1 to hear the libraries too."""
    if not os.environ.get("JAXGAN_VERBOSE"):
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        # TensorFlow only reads files here, and announces these kernels at any log level.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
        for library in ("absl", "tensorflow", "huggingface_hub", "gcsfs"):
            logging.getLogger(library).disabled = True
        sys.unraisablehook = _unless_straggler
    logger, handler = logging.getLogger("jaxgan"), _AboveBars()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # absl gives the root logger a handler, which would repeat each line.
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def _unless_straggler(event: "sys.UnraisableHookArgs") -> None:
    """After one of a checkpoint's reads or writes has failed, each of the others raises this."""
    if str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)
