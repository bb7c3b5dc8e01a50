"""At which steps a run logs, saves, samples and scores."""

import dataclasses
import math

from jaxgan.tasks.base import Task

_LEAST_EPOCHS = 2  # Between two early scores, so that they cost little beside the training.
_EARLY_PICTURES = (4, 20, 100, 500, 2500)
_GROWTH = 0.4  # Of the step, from one early score to the next.


@dataclasses.dataclass(frozen=True)
class Period:
    every: int
    last: int
    also: frozenset[int] = frozenset()

    def __contains__(self, step: int) -> bool:
        return step % self.every == 0 or step == self.last or step in self.also

    def __len__(self) -> int:
        return self.last // self.every + sum(bool(s % self.every) for s in {self.last, *self.also})


@dataclasses.dataclass(frozen=True)
class Periods:
    log: Period
    save: Period
    sample: Period
    preview: Period  # The steps of `sample`, and early ones that have no health check.
    evaluate: Period

    @classmethod
    def of(cls, task: Task) -> "Periods":
        config, last = task.config, task.config.steps
        early = early_steps(task.epoch_steps, config.eval_every, last) if config.eval_early else ()
        soon = (step for step in _EARLY_PICTURES if 2 * step < min(config.sample_every, last))
        return cls(
            Period(config.log_every, last),
            Period(config.checkpoint_every, last),
            Period(config.sample_every, last),
            Period(config.sample_every, last, frozenset(soon if task.draws_pictures else ())),
            Period(config.eval_every, last, frozenset(early)),
        )

    def __contains__(self, step: int) -> bool:
        return any(step in each for each in (self.log, self.save, self.preview, self.evaluate))


def early_steps(epoch_steps: float, eval_every: int, last: int) -> list[int]:
    """Further steps to score, ever further apart, since little data is soon learnt by heart."""
    steps, step = [], 0
    while (gap := max(_LEAST_EPOCHS * epoch_steps, _GROWTH * step)) < min(eval_every, last - step):
        steps.append(step := step + math.ceil(gap))
    return steps
