"""Preemption: turning SIGTERM and Ctrl-C into a step at which all hosts stop."""

import contextlib
import itertools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator

import jax
from jax.experimental import multihost_utils

from jaxgan import interruption

_polls = itertools.count()  # JAX needs a rising number, and a rollback lowers the step.
_NOTICE_SECONDS = 3  # JAX looks for a signal once a second, and then tells the other hosts.


def steps_to_agree() -> int:
    """How many steps a host must still take after `stop_all_hosts_now`."""
    return 2 if jax.process_count() > 1 else 0


def stop_all_hosts_now() -> None:
    """The other hosts cannot run ahead while this one waits, so they stop in `steps_to_agree`."""
    _tell_all_hosts()
    time.sleep(_NOTICE_SECONDS)


def _tell_all_hosts() -> None:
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
            _tell_all_hosts()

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
