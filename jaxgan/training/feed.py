"""Reads batches and moves them to the devices ahead of the loop."""

import queue
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self

from jaxgan.devices import Devices
from jaxgan.tasks.base import Batch


class Feed:
    def __init__(self, batches: Iterator[Batch], devices: Devices, depth: int) -> None:
        self.starved_seconds = 0.0  # How long the devices have stood idle for want of a batch.
        self._ready: queue.Queue[Batch | Exception] = queue.Queue(depth)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._fill, args=(batches, devices), daemon=True)
        self._thread.start()
        self._first = [self._take()]  # Bad input shows now, before anything is compiled.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        while not self._ready.empty():
            self._ready.get()
        self._thread.join(timeout=10)

    def next(self, busy_with: Mapping[str, Any]) -> Batch:
        """The devices count as idle only once `busy_with`, their latest result, is ready."""
        if self._first:
            return self._first.pop()
        while self._ready.empty() and not all(each.is_ready() for each in busy_with.values()):
            time.sleep(0.0005)
        began = time.perf_counter()
        batch = self._take()
        self.starved_seconds += time.perf_counter() - began
        return batch

    def _take(self) -> Batch:
        item = self._ready.get()
        if isinstance(item, Exception):
            raise item
        return item

    def _fill(self, batches: Iterator[Batch], devices: Devices) -> None:
        try:
            for batch in batches:
                self._ready.put(devices.put(batch))
                if self._closed.is_set():
                    return
        except Exception as error:
            self._ready.put(error)
