"""Preemption: turning SIGTERM and Ctrl-C into a step at which all hosts stop."""

import contextlib
import itertools
import os
import signal
import threading
from collections.abc import Callable, Iterator

import jax
from jax.experimental import multihost_utils

from jaxgan import interruption

_polls = itertools.count()  # JAX needs a rising number, and a rollback lowers the step.


def stop_all_hosts() -> None:
    """Among several hosts, makes the poll of `stop_requests` turn true within a step or two."""
    os.kill(os.getpid(), signal.SIGTERM)


@contextlib.contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Yields a poll that turns true on every host at the same call, and stays true.

    The poll waits for no device. Within the block, `interruption.check` asks it too.
    """
    alone = jax.process_count() == 1
    requested = agreed = False

    def on_signal(number: int, frame: object) -> None:
        nonlocal requested
        if requested and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested = True
        if not alone:
            stop_all_hosts()

    def should_stop() -> bool:
        nonlocal agreed
        if alone:
            return requested
        agreed = agreed or multihost_utils.reached_preemption_sync_point(next(_polls))
        return agreed

    # Among several hosts SIGTERM is JAX's, and a handler of ours would silently replace that.
    signals = [signal.SIGINT, signal.SIGTERM] if alone else [signal.SIGINT]
    with contextlib.ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in signals:
                before = signal.signal(number, on_signal)
                handlers.callback(signal.signal, number, before or signal.SIG_DFL)
        with interruption.allowed(should_stop):
            yield should_stop
