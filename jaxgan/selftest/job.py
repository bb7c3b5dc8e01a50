"""Timing one job's own steps on these devices, with random input in place of its data."""

import copy
import dataclasses
import functools
import statistics

import numpy as np
from ml_collections import ConfigDict

from jaxgan.devices import Devices
from jaxgan.registry import TASKS
from jaxgan.selftest import timing
from jaxgan.tasks.base import Batch, State, Task
from jaxgan.training.cluster import allocator
from jaxgan.training.program import Program, check_sizes, compilation_cache
from jaxgan.training.workdir.manifest import inherit_sizes

_LONGEST_CYCLE = 64
_ADAPTIVE_STRENGTH = 0.5


@dataclasses.dataclass(frozen=True)
class JobTiming:
    device_count: int
    device_kind: str
    precision: str
    batch_size: int
    steps: int
    seconds_per_step: float  # The median of the rounds.
    seconds_range: tuple[float, float]
    examples_per_second: float
    peak: timing.Peak
    share_of_peak: float
    bytes_per_device: int  # By the compiler's account.
    hours: float  # Of the whole run. Its evaluations are taken to run at the steps' FLOP rate.
    cost: float | None


@compilation_cache()
def time_job(config: ConfigDict, devices: Devices, price_per_hour: float = 0) -> JobTiming:
    """Every host must call it."""
    inherit_sizes(config := copy.deepcopy(config))
    if config.get("augment", {}).get("target"):  # It starts at zero, where it costs nothing.
        config.augment.strength = max(config.augment.strength, _ADAPTIVE_STRENGTH)
    task = TASKS[config.task](config, TASKS[config.task].assumed_facts(config), devices)
    check_sizes(task)
    program = Program(task)
    # Whole cycles give each lazy penalty its share. They come last in a stage, after any burn-in.
    length = min(program.cycle, _LONGEST_CYCLE)
    batches = [_random_batch(task)] * program.batches_per_step

    def cycle(end: int, state: State) -> tuple[State, None]:
        first = max(end - program.cycle, 0) + 1
        for step in range(first, first + length):
            state, _ = program.step(state, batches, step)
        return state, None

    allocator.keep_freed_blocks(program.temporary_bytes)
    cycles = {str(end): functools.partial(cycle, end) for end in program.stages}
    by_stage = timing.time_interleaved(cycles, program.initial_state({}))
    rounds = (np.dot([*program.stages.values()], [*by_stage.values()]) / length).tolist()
    seconds, peak = statistics.median(rounds), timing.find_peak(devices, task.dtype)
    hours = config.steps * seconds * (1 + program.evaluation_share) / 3600
    return JobTiming(
        device_count=devices.count,
        device_kind=devices.kind,
        precision=task.dtype.name,
        batch_size=config.batch_size,
        steps=config.steps,
        seconds_per_step=seconds,
        seconds_range=(min(rounds), max(rounds)),
        examples_per_second=program.batches_per_step * config.batch_size / seconds,
        peak=peak,
        share_of_peak=program.flops_per_step / seconds / (peak.flops_per_device * devices.count),
        bytes_per_device=program.peak_bytes,
        hours=hours,
        cost=hours * price_per_hour if price_per_hour else None,
    )


def _random_batch(task: Task) -> Batch:
    """Bytes are pixels. Other numbers are labels or characters, of which 0 is sure to exist."""
    rng = np.random.default_rng(0)
    return task.devices.scatter(
        {
            name: rng.integers(256 if x.dtype == np.uint8 else 1, size=x.shape).astype(x.dtype)
            for name, x in task.batch_shapes().items()
        }
    )
