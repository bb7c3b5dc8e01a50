"""Lets a stop request end long work, such as an evaluation, between two of its batches."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

from jaxgan.errors import Stopped

_should_stop = contextvars.ContextVar[Callable[[], bool]]("should_stop", default=lambda: False)


@contextlib.contextmanager
def allowed(should_stop: Callable[[], bool]) -> Iterator[None]:
    """Within the block, `check` asks `should_stop`."""
    token = _should_stop.set(should_stop)
    try:
        yield
    finally:
        _should_stop.reset(token)


def check() -> None:
    """Raises Stopped if the job has been asked to stop. Every host must call it equally often."""
    if _should_stop.get()():
        raise Stopped("Stopped during an evaluation. The same command resumes.")
