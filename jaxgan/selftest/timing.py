"""Timing the compiled steps, and finding the devices' peak FLOP rate."""

import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp

from jaxgan.devices import Devices, Tree
from jaxgan.selftest.trials import Trial
from jaxgan.training.cluster import chips, hosts

_Step = Callable[[Tree], tuple[Tree, object]]  # From a state to the next, and any metrics.

_ROUNDS = 3
_ROUND_SECONDS = 0.5


@dataclasses.dataclass(frozen=True)
class Peak:
    flops_per_device: float
    source: str  # "published" or "measured".


@dataclasses.dataclass(frozen=True)
class Timing:
    form: str
    seconds_per_step: float  # The median of the rounds.
    seconds_range: tuple[float, float]
    images_per_second: float
    flops_per_step: float  # Over all devices. Each form has its own count.
    share_of_peak: float


def find_peak(devices: Devices, dtype: jnp.dtype) -> Peak:
    """The published figure, or else the best rate of a large matrix product on every device."""
    if dtype == jnp.bfloat16 and (published := chips.peak_flops(devices.kind)):
        return Peak(published, "published")
    side = 1024 if devices.platform == "cpu" else 8192
    shape, sharding = (devices.count, side, side), devices.batch_sharding
    # Each matrix is its own square, so repeated products neither overflow nor underflow.
    means = jax.jit(lambda: jnp.full(shape, 1 / side, dtype), out_shardings=sharding)()
    square = jax.jit(lambda x: (x @ x, ()), out_shardings=sharding)
    return Peak(2 * side**3 / min(time_interleaved({"": square}, means)[""]), "measured")


def time_forms(trials: Mapping[str, Trial], peak: Peak) -> list[Timing]:
    """The trials differ only in their form, so they take turns with one state."""
    first = next(iter(trials.values()))
    steps = {form: trial.step for form, trial in trials.items()}
    timings = []
    for form, rounds in time_interleaved(steps, first.initial_state()).items():
        seconds, flops = statistics.median(rounds), trials[form].program.flops_per_step
        share = flops / seconds / (peak.flops_per_device * first.devices.count)
        rate = first.size.batch_size / seconds
        timings.append(Timing(form, seconds, (min(rounds), max(rounds)), rate, flops, share))
    return timings


def time_interleaved(steps: Mapping[str, _Step], state: Tree) -> dict[str, list[float]]:
    """Returns each round's seconds per step. Interleaving spreads the machine's drift evenly."""

    def seconds(name: str, count: int) -> float:
        nonlocal state
        began = time.perf_counter()
        for _ in range(count):
            state, _ = steps[name](state)
        jax.block_until_ready(state)
        # Every host must get the same number, since it sets how many steps they take together.
        return max(hosts.gather((time.perf_counter() - began) / count))

    for name in steps:
        seconds(name, 1)  # The first call loads the program.
    counts = {name: math.ceil(_ROUND_SECONDS / seconds(name, 1)) for name in steps}
    rounds = [{name: seconds(name, counts[name]) for name in steps} for _ in range(_ROUNDS)]
    return {name: [each[name] for each in rounds] for name in steps}
