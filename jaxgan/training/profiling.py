"""Capturing a profile of chosen steps, on the first host."""

from collections.abc import Callable

import jax
from etils import epath

from jaxgan.tasks.base import State
from jaxgan.training.cluster import hosts


def profiler(steps: range, workdir: epath.Path, start: int) -> Callable[[int, State], None]:
    """A function to call after each step of a run that has done `start` steps."""
    first, last = steps.start, steps.stop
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
