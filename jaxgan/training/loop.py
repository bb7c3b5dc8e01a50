"""The training loop, for any task: the updates of each step, then logs, saves and evaluations."""

import dataclasses
import logging
import math
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import jax
from etils import epath

from jaxgan.display.progress import progress_bar
from jaxgan.errors import Diverged, Stopped
from jaxgan.io import storage_errors
from jaxgan.tasks.base import Metrics, Report, State
from jaxgan.training.cluster import hosts
from jaxgan.training.cluster.stopping import stop_requests
from jaxgan.training.evaluation import Evaluation
from jaxgan.training.prefetch import Prefetcher
from jaxgan.training.program import Program
from jaxgan.training.throughput import Budget, Throughput, profiler
from jaxgan.training.workdir import arrays, guard
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.reporting import Reporter

_log = logging.getLogger(__name__)
_NO_BEST = "No checkpoint has been scored; the sample grids show which one to keep."


class Rollback(Exception):
    """The task found training unhealthy, so the run goes back to an earlier checkpoint."""


class Periods(NamedTuple):
    """The steps between two logs, saves, samples and evaluations."""

    log: int
    save: int
    sample: int
    evaluate: int


@dataclasses.dataclass(frozen=True)
class Loop:
    program: Program
    steps: int
    periods: Periods
    profiled_steps: range
    workdir: epath.Path
    checkpoints: Checkpoints
    reporter: Reporter
    evaluation: Evaluation | None
    budget: Budget

    def run(self, state: State, start: int, prefetcher: Prefetcher, rollbacks: int) -> None:
        """Trains from `start` finished steps to the last, or until time or the callback ends it."""
        program = self.program
        metrics: Metrics = {}
        found: Metrics = {}
        profile = profiler(self.profiled_steps, self.workdir, start)
        arrays.local_checksums(arrays.flatten(state))  # Compiled now, so that no save waits.
        throughput = Throughput(program, prefetcher, start)
        self.budget.start(start)
        bar = progress_bar("Training", self.steps, "step", initial=start)
        with bar, stop_requests() as should_stop:
            for step in range(start + 1, self.steps + 1):
                previous = found
                for position, update in program.updates_of(step):
                    if update.reads_batch:
                        batch = prefetcher.next(busy_with=found)
                    state, found = program.update(update, state, batch, rollbacks, step, position)
                    metrics |= found

                # Waiting for the step before keeps one queued, and delays a signal by two at most.
                jax.block_until_ready(previous)
                bar.update()
                profile(step, state)
                self.checkpoints.check()
                due = any(self._due(step, each) for each in self.periods)
                stopping = should_stop() and step < self.steps
                # Hosts compare clocks only at steps that they all know in advance.
                last = (due or jax.process_count() == 1) and self.budget.is_spent()
                if not (due or stopping or last):
                    continue
                jax.block_until_ready(state)
                with throughput.paused():
                    values = _finite(jax.device_get(metrics), step)
                    if stopping or last or self._due(step, self.periods.log):
                        self._log(step, values | throughput.lap(step))
                    if stopping:
                        self._stop(step, program.finalize(state))
                    last = last or self.reporter.is_told_to_stop()
                    self._save_and_evaluate(step, state, should_stop, last)
                    if not last and self.reporter.is_told_to_stop():  # After seeing the scores.
                        self._save_at_once(step, program.finalize(state))
                        break
                if last:
                    break
        self._finish_saving()

    def catch_up(self, step: int, state: State) -> None:
        """Runs the health check, samples and evaluation that a stop at the saved `step` cut off."""
        with stop_requests():
            if self.checkpoints.metadata(step).get("stopped"):
                samples = self._due(step, self.periods.sample)
                if samples or self._due(step, self.periods.save):
                    self._is_healthy(step, state, may_repeat=True)
                if samples:
                    self._preview(step, state, may_repeat=True)
            evaluation = self.evaluation if self._due(step, self.periods.evaluate) else None
            if evaluation and not evaluation.is_done(step):
                evaluation.run(step, state, self.checkpoints)

    def _due(self, step: int, period: int) -> bool:
        return step % period == 0 or step == self.steps

    def _save_and_evaluate(
        self, step: int, state: State, should_stop: Callable[[], bool], last: bool
    ) -> None:
        """Runs the health check, the save, the samples and the evaluation, each if it is due."""
        saves = last or self._due(step, self.periods.save)
        samples = last or self._due(step, self.periods.sample)
        evaluation = self.evaluation if last or self._due(step, self.periods.evaluate) else None
        if not (saves or samples or evaluation):
            return
        state = self.program.finalize(state)
        healthy = (saves or samples) and self._is_healthy(step, state)
        if saves:
            if self.evaluation:
                self.evaluation.best.wait()  # It may be copying a step that this save deletes.
            storage_errors.retried(self.reporter.flush)
            self._save(step, state, healthy=healthy)
        if samples:
            self._preview(step, state)
        try:
            if evaluation:
                evaluation.run(step, state, self.checkpoints)
        except Stopped:
            self._stop(step, state)
        if should_stop() and step < self.steps and not last:
            self._stop(step, state)

    def _stop(self, step: int, state: State) -> NoReturn:
        """Ends the job after a signal. It saves first, as the machine may be gone in seconds."""
        self._save_at_once(step, state)
        self.reporter.flush()
        self._finish_saving()
        raise Stopped(f"Stopped after saving step {step}. The same command resumes.")

    def _save_at_once(self, step: int, state: State) -> None:
        if step not in self.checkpoints.steps():
            if self.evaluation and self.checkpoints.keep == 1:
                self.evaluation.best.wait()
            self._save(step, state, healthy=False, stopped=True)

    def _finish_saving(self) -> None:
        self.checkpoints.wait()
        hosts.run_on_first(lambda: guard.mark_saved(self.workdir))

    def _save(self, step: int, state: State, **metadata: bool) -> None:
        run = {"seconds": self.budget.seconds, "config": self.program.task.config.to_dict()}
        self.checkpoints.save(step, arrays.flatten(state), metadata | run)

    def _preview(self, step: int, state: State, *, may_repeat: bool = False) -> None:
        task = self.program.task
        report = task.preview(state[task.inference_player].variables)
        self.reporter.report(step, report, may_repeat=may_repeat)

    def _is_healthy(self, step: int, state: State, *, may_repeat: bool = False) -> bool:
        report = self.program.task.diagnose(state, step)
        self.reporter.report(step, report, may_repeat=may_repeat)
        if alarm := hosts.run_on_first(lambda: report.alarm):
            best = self.evaluation.best.describe() if self.evaluation else ""
            _log.warning("At step %d: %s %s", step, alarm, best or _NO_BEST)
            if self.program.task.max_rollbacks:
                raise Rollback
        return not alarm

    def _log(self, step: int, values: dict[str, float]) -> None:
        self.reporter.report(step, Report(values))
        steps, rate, unit = self.steps, values["steps_per_second"], self.program.task.example_unit
        parts = [f"step {step}/{steps}"]
        parts += [f"{key} {value:.3f}" for key, value in values.items() if key.startswith("loss")]
        parts += [f"{rate:.3g} steps/s", f"{values[f'{unit}_per_second']:,.1f} {unit}/s"]
        parts += [
            f"{key} {values[key]:.0%}" for key in ("utilisation", "input_wait") if key in values
        ]
        _log.info("  ".join([*parts, self.budget.describe_rest(step, steps)]))


def _finite(metrics: Metrics, step: int) -> dict[str, float]:
    values = {key: value.item() for key, value in metrics.items()}
    for key, value in values.items():
        if key.startswith("loss") and not math.isfinite(value):
            raise Diverged(f"{key} is {value} at step {step}.")
    return values
