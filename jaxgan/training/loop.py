"""The training loop. It knows nothing of any model."""

import collections
import dataclasses
import logging
import math

import jax
import tqdm
from etils import epath

from jaxgan.errors import Diverged, Stopped
from jaxgan.progress import progress_bar
from jaxgan.tasks.base import Metrics, State
from jaxgan.training import arrays, hosts
from jaxgan.training.checkpoints import Checkpoints
from jaxgan.training.evaluation import Evaluation
from jaxgan.training.feed import Feed
from jaxgan.training.pace import Pace
from jaxgan.training.profiling import profiler
from jaxgan.training.program import Program
from jaxgan.training.reporting import Reporter
from jaxgan.training.stopping import stop_requests

_log = logging.getLogger(__name__)
# The devices always have work queued, yet a signal need not wait for a long queue to drain.
_STEPS_AHEAD = 2
_PERIODS = ("log_every", "checkpoint_every", "sample_every", "eval_every")
_NO_BEST = "No checkpoint has been scored; the sample grids show which one to keep."


class Alarm(Exception):
    """The task found training unhealthy, and asks to go back."""


@dataclasses.dataclass(frozen=True)
class Loop:
    program: Program
    workdir: epath.Path
    checkpoints: Checkpoints
    reporter: Reporter
    evaluation: Evaluation | None

    def run(self, state: State, start: int, feed: Feed, rollbacks: int) -> None:
        """Trains from `start` finished steps to the last."""
        program, config = self.program, self.program.task.config
        metrics: Metrics = {}
        queued: collections.deque[Metrics] = collections.deque()
        found: Metrics = {}
        profile = profiler(config, self.workdir, start)
        pace = Pace(program, feed, start)
        bar = progress_bar("Training", config.steps, "step", initial=start)
        with bar, stop_requests() as should_stop:
            for step in range(start + 1, config.steps + 1):
                for position, update in enumerate(program.schedule):
                    if update.reads_batch:
                        batch = feed.next(busy_with=found)
                    counters = rollbacks, step, position
                    state, found = program.update(update.at(step), state, batch, *counters)
                    metrics |= found

                queued.append(found)
                if len(queued) > _STEPS_AHEAD:
                    jax.block_until_ready(queued.popleft())
                bar.update()
                profile(step, state)
                stopping = should_stop() and step < config.steps
                if stopping or any(self._due(step, each) for each in _PERIODS):
                    jax.block_until_ready(state)
                    with pace.paused():
                        self._attend(step, state, jax.device_get(metrics), pace, stopping)
        self.checkpoints.wait()

    def catch_up(self, step: int, state: State) -> None:
        """Runs the evaluation that a kill or a signal cut off after its step was saved."""
        if self.evaluation and self._due(step, "eval_every") and not self.evaluation.is_done(step):
            self.evaluation.run(step, state)

    def _due(self, step: int, period: str) -> bool:
        config = self.program.task.config
        return step % config[period] == 0 or step == config.steps

    def _attend(
        self, step: int, state: State, metrics: Metrics, pace: Pace, stopping: bool
    ) -> None:
        task = self.program.task
        self.checkpoints.check()
        values = {key: value.item() for key, value in metrics.items()}
        for key, value in values.items():
            if key.startswith("loss") and not math.isfinite(value):
                raise Diverged(f"{key} is {value} at step {step}.")
        if stopping or self._due(step, "log_every"):
            self._log(step, values | pace.lap(step))
        saves, shows = self._due(step, "checkpoint_every"), self._due(step, "sample_every")
        evaluation = self.evaluation if self._due(step, "eval_every") else None
        if not (stopping or saves or shows or evaluation):
            return
        state = self.program.settle(state)
        if shows:
            self.reporter.report(step, task.preview(state[task.served].variables))
        healthy = (saves or shows) and self._is_healthy(step, state)
        if saves or stopping:
            self.reporter.flush()
            self.checkpoints.save(step, arrays.by_name(state), {"healthy": healthy})
        if stopping:
            self.checkpoints.wait()
            raise Stopped(f"Stopped after saving step {step}. The same command resumes.")
        if evaluation:
            evaluation.run(step, state)

    def _is_healthy(self, step: int, state: State) -> bool:
        report = self.program.task.diagnose(state, step)
        self.reporter.report(step, report)
        if alarm := hosts.decide(lambda: report.alarm):
            best = self.evaluation.describe_best() if self.evaluation else ""
            _log.warning("At step %d: %s %s", step, alarm, best or _NO_BEST)
            if self.program.task.max_rollbacks:
                raise Alarm
        return not alarm

    def _log(self, step: int, values: dict[str, float]) -> None:
        self.reporter.scalars(step, values)
        steps, rate = self.program.task.config.steps, values["steps_per_second"]
        unit = self.program.task.example_unit
        parts = [f"step {step}/{steps}"]
        parts += [f"{key} {value:.3f}" for key, value in values.items() if key.startswith("loss")]
        parts += [f"{rate:.3g} steps/s", f"{values[f'{unit}_per_second']:,.1f} {unit}/s"]
        parts += [
            f"{key} {values[key]:.0%}" for key in ("utilisation", "input_wait") if key in values
        ]
        parts += [f"{tqdm.tqdm.format_interval((steps - step) / rate)} left"]
        _log.info("  ".join(parts))
