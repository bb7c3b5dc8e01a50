"""Turning SIGTERM and Ctrl-C into a step at which all hosts stop."""

import contextlib
import itertools
import os
import signal
import threading
from collections.abc import Callable, Iterator

import jax
from jax.experimental import multihost_utils

_polls = itertools.count()  # JAX needs a number that only rises; a step falls on a rollback.


@contextlib.contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Yields a poll that turns true on every host at the same call. It waits for no device."""
    alone = jax.process_count() == 1
    requested = threading.Event()

    def on_signal(number: int, frame: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()
        if not alone:
            os.kill(os.getpid(), signal.SIGTERM)

    # Among several hosts SIGTERM is JAX's, and a handler of ours would silently replace that.
    signals = [signal.SIGINT, signal.SIGTERM] if alone else [signal.SIGINT]
    with contextlib.ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in signals:
                before = signal.signal(number, on_signal)
                handlers.callback(signal.signal, number, before or signal.SIG_DFL)
        if alone:
            yield requested.is_set
        else:
            yield lambda: multihost_utils.reached_preemption_sync_point(next(_polls))
