"""Log messages and progress bars on standard error, in a terminal, a notebook or a log file."""

import concurrent.futures
import contextlib
import io
import logging
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import tqdm

from jaxgan.display import printable

_FIRST_LINE_SECONDS = 30


class _AboveBars(logging.Handler):
    """It says each notice about the data once, though a job may open a source several times."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith(("jaxgan.data.", "jaxgan.tasks.")):
            if record.getMessage() in self._said:
                return
            self._said.add(record.getMessage())
        tqdm.tqdm.write(printable.text(self.format(record)), file=sys.stderr)
        sys.stderr.flush()


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """Shows jaxgan's log and bars within the block. The program's log files still get the log."""
    logger = logging.getLogger("jaxgan")
    if any(isinstance(handler, _AboveBars) for handler in logger.handlers):
        yield
        return
    handlers, level, propagate = logger.handlers, logger.level, logger.propagate
    # A root handler that writes to the screen would repeat each line.
    screen = (sys.stdout, sys.stderr, sys.__stderr__)
    others = [each for each in logging.root.handlers if getattr(each, "stream", each) not in screen]
    logger.handlers, logger.propagate = [*handlers, *others, _AboveBars()], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)


class _Bar(tqdm.tqdm):
    monitor_interval = 0  # Its thread would outlive the bar.


class _Lines(_Bar):
    """For a log file: plain lines, each after twice as long a wait as the one before."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is not None:  # tqdm is clearing the bar.
            return
        of_total = f" of {self.total:,}" if self.total else ""
        elapsed = self.format_interval(self.format_dict["elapsed"])
        print(f"{self.desc}: {self.n:,}{of_total} after {elapsed}", file=sys.stderr, flush=True)  # noqa: T201
        self.mininterval *= 2


def progress_bar(description: str, total: int | None, unit: str, **options: Any) -> tqdm.tqdm:
    """A bar with rate and time left. It is silent whenever jaxgan's log is."""
    options |= {"desc": printable.name(description), "total": total, "unit": unit, "leave": False}
    options["disable"] = not logging.getLogger("jaxgan").isEnabledFor(logging.INFO)
    options["miniters"] = 0
    if in_notebook := type(sys.stderr).__module__.startswith("ipykernel"):
        options["position"] = 0  # A cell cannot move its cursor up, so bars share one line.
    if in_notebook or sys.stderr.isatty():
        return _Bar(delay=1, mininterval=0.2, dynamic_ncols=True, **options)
    wait = _FIRST_LINE_SECONDS
    return _Lines(delay=wait, mininterval=wait, file=io.StringIO(), **options)


def wait_with_bar(description: str, jobs: Sequence[concurrent.futures.Future], unit: str) -> None:
    """Keeps the bar's clock running while no job finishes."""
    with progress_bar(description, len(jobs), unit) as bar:
        while pending := concurrent.futures.wait(jobs, timeout=1).not_done:
            bar.update(len(jobs) - len(pending) - bar.n)
