"""How fast training goes, with compilation, saves and evaluations left out."""

import contextlib
import time
from collections.abc import Iterator

from jaxgan.training import chips
from jaxgan.training.feed import Feed
from jaxgan.training.program import Program


class Pace:
    def __init__(self, program: Program, feed: Feed, step: int) -> None:
        self._program, self._feed = program, feed
        self._step, self._time = step, time.perf_counter()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._time += time.perf_counter() - began

    def lap(self, step: int) -> dict[str, float]:
        """Rates since the last lap. The devices must have finished `step`."""
        program, task, now = self._program, self._program.task, time.perf_counter()
        seconds = now - self._time
        rate = (step - self._step) / seconds
        examples = program.batches_per_step * task.config.batch_size
        rates = {
            "steps_per_second": rate,
            f"{task.example_unit}_per_second": rate * examples,
            "input_wait": self._feed.starved_seconds / seconds,
        }
        if peak := chips.peak_flops(task.devices.kind):
            rates["utilisation"] = rate * program.flops_per_step / (peak * task.devices.count)
        self._step, self._time, self._feed.starved_seconds = step, now, 0.0
        return rates
