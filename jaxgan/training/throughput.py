"""Timing a run: its throughput, its budget of hours, and a profile of chosen steps."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from time import monotonic

import jax
import tqdm
from etils import epath
from ml_collections import ConfigDict

from jaxgan.tasks.base import State
from jaxgan.training.cluster import chips, hosts
from jaxgan.training.prefetch import Prefetcher
from jaxgan.training.program import Program


class Throughput:
    """Steps and examples per second, with compilation, saves and evaluations left out."""

    def __init__(self, program: Program, prefetcher: Prefetcher, step: int) -> None:
        self._program, self._prefetcher = program, prefetcher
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
            "input_wait": self._prefetcher.idle_seconds / seconds,
        }
        if peak := chips.peak_flops(task.devices.kind):
            rates["utilisation"] = rate * program.flops_per_step / (peak * task.devices.count)
        self._step, self._time, self._prefetcher.idle_seconds = step, now, 0.0
        return rates


class Budget:
    """Training time over all restarts, with saves and evaluations, since they are paid for too."""

    def __init__(self, max_hours: float, price_per_hour: float, seconds_before: float) -> None:
        self._limit, self._price = max_hours * 3600 or math.inf, price_per_hour
        self._before = seconds_before
        self._start: tuple[int, float] | None = None

    def start(self, step: int) -> None:
        """Starts the clock, or after a rollback lets it run on."""
        self._before = self.seconds
        self._start = step, monotonic()

    @property
    def seconds(self) -> float:
        return self._before + (monotonic() - self._start[1] if self._start else 0)

    def is_spent(self) -> bool:
        """Whether max_hours have passed by the first host's clock. Every host must call it."""
        return self._limit < math.inf and hosts.run_on_first(lambda: self.seconds >= self._limit)

    def describe_rest(self, step: int, steps: int) -> str:
        assert self._start
        per_step = (self.seconds - self._before) / (step - self._start[0])
        left = max(min((steps - step) * per_step, self._limit - self.seconds), 0)
        cost = f", costing {left / 3600 * self._price:,.2f}" if self._price else ""
        return f"{tqdm.tqdm.format_interval(left)} left{cost}"


def profiler(config: ConfigDict, workdir: epath.Path, start: int) -> Callable[[int, State], None]:
    """Returns a function to call after each step. It profiles chosen steps on the first host."""
    first = config.profile_start
    last = min(first + config.profile_steps, config.steps)
    if not (start < first < last and hosts.is_first()):
        return lambda step, state: None
    from clu import periodic_actions  # Loads TensorFlow.

    action = periodic_actions.Profile(
        logdir=str(workdir),
        first_profile=first,
        num_profile_steps=last - first,
        profile_duration_ms=None,
        every_secs=None,
    )

    def profile(step: int, state: State) -> None:
        if step in (first, last):
            jax.block_until_ready(state)  # Or the trace would cover earlier steps.
        if first <= step <= last:
            action(step)

    return profile
