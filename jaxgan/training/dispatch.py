"""Which of a step's updates run as one compiled program, and that program as a function."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.tasks.base import Batch, Metrics, Rates, State, Update


@dataclasses.dataclass(frozen=True)
class Dispatch:
    """Updates that run as one program, each with the index of its batch among that program's."""

    entries: tuple[tuple[Update, int], ...]

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(update.name for update, _ in self.entries))

    @property
    def batch_count(self) -> int:
        return self.entries[-1][1] + 1

    def apply(
        self,
        state: State,
        batches: Sequence[Batch],
        seeds: jax.Array,
        positions: jax.Array,
        rates: Rates,
    ) -> tuple[State, Metrics]:
        """All randomness follows from the positions and the `seeds`: seed, rollbacks and step."""
        key = functools.reduce(jax.random.fold_in, seeds[1:], jax.random.key(seeds[0]))

        def run(update: Update, state: State, inputs: Any) -> tuple[State, Metrics]:
            batch, position = inputs
            extras: dict[str, Any] = {"rates": rates} if update.takes_rates else {}
            extras |= {"step": seeds[2].astype(np.int32)} if update.takes_step else {}
            return update.apply(state, batch, jax.random.fold_in(key, position), **extras)

        metrics: Metrics = {}
        numbered = enumerate(self.entries)
        for update, repeats in itertools.groupby(numbered, key=lambda each: each[1][0]):
            inputs = [(batches[index], positions[number]) for number, (_, index) in repeats]
            # Or the compiler overlaps two updates, and keeps the activations of both.
            metrics, inputs = jax.lax.optimization_barrier((metrics, inputs))
            if len(inputs) == 1:
                state, found = run(update, state, inputs[0])
            else:  # As a loop, so that five critic steps take no longer to compile than one.
                stacked = jax.tree.map(lambda *each: jnp.stack(each), *inputs)
                state, found = jax.lax.scan(functools.partial(run, update), state, stacked)
                found = jax.tree.map(lambda each: each[-1], found)
            metrics |= found
        return state, metrics


class Call(NamedTuple):
    dispatch: Dispatch
    positions: tuple[int, ...]  # Of its updates in the schedule.
    batches: slice  # Of those that the step has read.


def calls_of(schedule: Sequence[Update], step: int, joined: bool, stage: int = 0) -> list[Call]:
    """The updates that are due at `step`: all in one call if `joined`, or else one in each.

    `stage` is another step, in whose stage of the run this one is taken to lie.
    """
    reads = itertools.accumulate(update.reads_batch for update in schedule)
    due = [
        (position, update.at(step), max(read - 1, 0))
        for position, (update, read) in enumerate(zip(schedule, reads, strict=True))
        if update.at(step) and update.after < (stage or step) <= update.until
    ]
    calls = []
    for group in [due] if joined else [[each] for each in due]:
        positions, updates, indices = zip(*group, strict=True)
        entries = zip(updates, (index - indices[0] for index in indices), strict=True)
        calls.append(Call(Dispatch(tuple(entries)), positions, slice(indices[0], indices[-1] + 1)))
    return calls
