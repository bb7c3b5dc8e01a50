"""Progress bars on standard error."""

import concurrent.futures
import logging
import sys
from collections.abc import Sequence
from typing import Any

import tqdm


def progress_bar(description: str, total: int | None, unit: str, **options: Any) -> tqdm.tqdm:
    """A bar with rate and time left. It is silent whenever jaxgan's notices are."""
    on_terminal = sys.stderr.isatty()
    return tqdm.tqdm(
        desc=description,
        total=total,
        unit=unit,
        leave=False,
        dynamic_ncols=True,
        delay=1 if on_terminal else 10,
        mininterval=0.2 if on_terminal else 30,
        maxinterval=60,
        disable=not logging.getLogger("jaxgan").isEnabledFor(logging.INFO),
        **options,
    )


def wait_with_bar(description: str, jobs: Sequence[concurrent.futures.Future], unit: str) -> None:
    """Keeps the bar's clock running while no job finishes."""
    with progress_bar(description, len(jobs), unit, miniters=0) as bar:
        while bar.n < len(jobs):
            bar.update(len(concurrent.futures.wait(jobs, timeout=1).done) - bar.n)
