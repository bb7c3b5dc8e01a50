"""Progress bars on standard error."""

import concurrent.futures
import io
import logging
import sys
from collections.abc import Sequence
from typing import Any

import tqdm

from jaxgan import printable

_FIRST_LINE_SECONDS = 30


class _Lines(tqdm.tqdm):
    """For a log file: plain lines, each after twice as long a wait as the one before."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is not None:  # tqdm is clearing the bar.
            return
        of_total = f" of {self.total:,}" if self.total else ""
        elapsed = self.format_interval(self.format_dict["elapsed"])
        print(f"{self.desc}: {self.n:,}{of_total} after {elapsed}", file=sys.stderr, flush=True)  # noqa: T201
        self.mininterval *= 2


def progress_bar(description: str, total: int | None, unit: str, **options: Any) -> tqdm.tqdm:
    """A bar with rate and time left. It is silent whenever jaxgan's notices are."""
    options |= {"desc": printable.name(description), "total": total, "unit": unit, "leave": False}
    options["disable"] = not logging.getLogger("jaxgan").isEnabledFor(logging.INFO)
    if sys.stderr.isatty():
        return tqdm.tqdm(delay=1, mininterval=0.2, maxinterval=60, dynamic_ncols=True, **options)
    wait = _FIRST_LINE_SECONDS
    return _Lines(delay=wait, mininterval=wait, file=io.StringIO(), **options | {"miniters": 0})


def wait_with_bar(description: str, jobs: Sequence[concurrent.futures.Future], unit: str) -> None:
    """Keeps the bar's clock running while no job finishes."""
    with progress_bar(description, len(jobs), unit, miniters=0) as bar:
        while pending := concurrent.futures.wait(jobs, timeout=1).not_done:
            bar.update(len(jobs) - len(pending) - bar.n)
