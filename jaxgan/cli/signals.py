"""Ctrl-C and SIGTERM as exceptions, so that a command removes what it had half written."""

import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType

_RESEND_SECONDS = 0.05


class Terminated(BaseException):
    """SIGTERM's counterpart of KeyboardInterrupt."""


_ERRORS: dict[int, type[BaseException]] = {
    signal.SIGINT: KeyboardInterrupt,
    signal.SIGTERM: Terminated,
}


@contextlib.contextmanager
def raising() -> Iterator[None]:
    """Within the block, Ctrl-C raises KeyboardInterrupt and SIGTERM raises Terminated.

    Libraries swallow errors while they load, and Python drops those raised in a finaliser, so a
    signal at either time is sent again. The training loop has its own handlers, which save first.
    """
    depth, other_hook = _import_depth(sys._getframe()), sys.unraisablehook
    timers: list[threading.Timer] = []
    received: list[int] = []

    def resend(number: int) -> None:
        timers.append(threading.Timer(_RESEND_SECONDS, os.kill, (os.getpid(), number)))
        timers[-1].start()

    def on_signal(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if _import_depth(frame) <= depth:
            raise _ERRORS[number]
        resend(number)

    def on_unraisable(event: "sys.UnraisableHookArgs") -> None:
        if received and event.exc_type in _ERRORS.values():
            resend(received[-1])
        else:
            other_hook(event)

    before = {number: signal.signal(number, on_signal) for number in _ERRORS}
    sys.unraisablehook = on_unraisable
    try:
        yield
    finally:
        for timer in timers:
            timer.cancel()
        sys.unraisablehook = other_hook
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
        if received:  # Whatever a library made of it, the signal is why the command ended.
            raise _ERRORS[received[0]]


def _import_depth(frame: FrameType | None) -> int:
    files = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
    return sum(file.startswith("<frozen importlib") for file in files)
