"""Progress bars on standard error."""

import concurrent.futures
import logging
import sys
from collections.abc import Sequence
from typing import Any

import tqdm


class _Lines:
    """Gives each state of a bar a line of its own, as a log file needs."""

    def write(self, text: str) -> None:
        if text.strip():
            sys.stderr.write(text.strip() + "\n")

    def flush(self) -> None:
        sys.stderr.flush()


def progress_bar(description: str, total: int | None, unit: str, **options: Any) -> tqdm.tqdm:
    """A bar with rate and time left. It is silent whenever jaxgan's notices are."""
    if sys.stderr.isatty():
        options |= {"delay": 1, "mininterval": 0.2, "dynamic_ncols": True}
    else:
        options |= {"delay": 30, "mininterval": 30, "ncols": 0, "file": _Lines(), "position": 0}
    return tqdm.tqdm(
        desc=description,
        total=total,
        unit=unit,
        leave=False,
        maxinterval=60,
        disable=not logging.getLogger("jaxgan").isEnabledFor(logging.INFO),
        **options,
    )


def wait_with_bar(description: str, jobs: Sequence[concurrent.futures.Future], unit: str) -> None:
    """Keeps the bar's clock running while no job finishes."""
    with progress_bar(description, len(jobs), unit, miniters=0) as bar:
        while pending := concurrent.futures.wait(jobs, timeout=1).not_done:
            bar.update(len(jobs) - len(pending) - bar.n)
