"""Prefetching: a thread reads batches and moves them to the devices ahead of the loop."""

import collections
import concurrent.futures
import contextlib
import functools
import itertools
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

import jax

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.io import storage_errors
from jaxgan.tasks.base import Batch

_CLOSING_SECONDS = 2  # A read that takes longer is left to end by itself.


class Prefetcher(contextlib.AbstractContextManager["Prefetcher"]):
    def __init__(
        self,
        batches: Callable[[int], Iterator[Batch]],
        start: int,
        devices: Devices,
        depth: int,
        reserve: int = 0,
    ) -> None:
        """`batches(n)` gives batch number n and all later ones.

        A failure shows in `error` while `reserve` good batches remain, and is raised after them.
        """
        self.error: Exception | None = None
        self._reserve = reserve
        self.idle_seconds = 0.0  # How long the devices have stood idle for want of a batch.
        self._ready: queue.Queue[Batch | Exception] = queue.Queue(depth)
        self._closed = threading.Event()
        self._watcher = concurrent.futures.ThreadPoolExecutor(1)
        # The thread is not a daemon: Python hangs if it exits while a tf.data pipeline is open.
        self._thread = threading.Thread(target=self._fill, args=(_endless(batches, start), devices))
        self._thread.start()
        try:
            # Bad input shows now, before anything is compiled.
            self._held = collections.deque([self._take()])
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._watcher.shutdown(wait=False)
        while not self._ready.empty():
            self._ready.get()
        self._thread.join(timeout=_CLOSING_SECONDS)

    def next(self, busy_with: Mapping[str, Any]) -> Batch:
        """The next batch. A wait for it counts as idle once the result `busy_with` is ready."""
        while len(self._held) <= self._reserve and not self.error:
            try:
                self._held.append(self._wait(busy_with))
            except Exception as error:
                self.error = error
        if self.error and not self._held:
            raise self.error
        return self._held.popleft()

    def _wait(self, busy_with: Mapping[str, Any]) -> Batch:
        if not self._ready.empty():
            return self._take()
        idle_since = self._watcher.submit(_time_when_ready, busy_with)
        batch = self._take()
        if idle_since.done():
            self.idle_seconds += time.perf_counter() - idle_since.result()
        return batch

    def _take(self) -> Batch:
        item = self._ready.get()
        if isinstance(item, Exception):
            raise item
        return item

    def _fill(self, batches: Generator[Batch, None, None], devices: Devices) -> None:
        try:
            with contextlib.closing(batches):
                for batch in batches:
                    self._ready.put(devices.put(batch))
                    if self._closed.is_set():
                        return
        except Exception as error:
            self._ready.put(error)


def _time_when_ready(results: Mapping[str, Any]) -> float:
    jax.block_until_ready(results)
    return time.perf_counter()


def _endless(batches: Callable[[int], Iterator[Batch]], start: int) -> Generator[Batch, None, None]:
    """Yields the batches from `start` on. After an outage, it reopens the data where it failed."""
    opened: list[Iterator[Batch]] = []

    def read(number: int) -> Batch:
        stream = opened.pop() if opened else iter(batches(number))
        if (batch := next(stream, None)) is None:
            raise UserError(
                f"The training data ended before batch {number}. Its `batches` method must go on "
                "without end, epoch after epoch."
            )
        opened.append(stream)
        return batch

    try:
        for number in itertools.count(start):
            yield storage_errors.retried(functools.partial(read, number))
    finally:
        if opened and isinstance(opened[0], Generator):
            opened[0].close()
