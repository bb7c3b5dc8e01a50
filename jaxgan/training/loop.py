"""The training loop, for any task: the updates of each step, then logs, saves and evaluations."""

import contextlib
import dataclasses
import enum
import logging
import math
from collections.abc import Callable

import jax
from etils import epath

from jaxgan.display.progress import progress_bar
from jaxgan.errors import Diverged, Stopped, UserError
from jaxgan.io import storage_errors
from jaxgan.tasks.base import Batch, Metrics, Report, State
from jaxgan.training.cluster import hosts, stopping
from jaxgan.training.evaluation import Evaluation
from jaxgan.training.periods import Periods
from jaxgan.training.prefetch import Prefetcher
from jaxgan.training.program import Program
from jaxgan.training.throughput import Budget, Throughput, profiler
from jaxgan.training.workdir import arrays, guard
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.reporting import Reporter

_log = logging.getLogger(__name__)

_MAIN_LOSSES = ("loss", "loss/critic", "loss/generator")  # The others are only in the metrics.


class Rollback(Exception):
    """The task found training unhealthy, so the run goes back to an earlier checkpoint."""


class _Reason(enum.Enum):
    """Why a run stops before its last step."""

    SIGNAL = enum.auto()  # The machine may be gone in seconds, so the step is only saved.
    CLOCK = enum.auto()
    CALLBACK = enum.auto()


@dataclasses.dataclass
class Loop:
    program: Program
    periods: Periods
    workdir: epath.Path
    checkpoints: Checkpoints
    reporter: Reporter
    evaluation: Evaluation | None
    budget: Budget
    alarm: str = ""  # Of the latest health check. It stands for the steps until the next.
    _checked_step: int | None = None
    _finished: tuple[int, State, Metrics] | None = None  # The latest step whose updates all ran.
    _input_error: Exception | None = None  # This host's, until all hosts have stopped.

    @property
    def steps(self) -> int:
        return self.program.task.config.steps

    def run(self, state: State, start: int, prefetcher: Prefetcher, rollbacks: int) -> None:
        """Trains from `start` finished steps to the last, or until time or the callback ends it."""
        self._checked_step = None
        with stopping.stop_requests() as should_stop:
            try:
                self._train(state, start, prefetcher, rollbacks, should_stop)
            except (Rollback, Stopped, Diverged):
                raise
            except Exception:
                self._rescue()
                raise
            finally:
                self._finished = None
        self._finish_saving()

    def catch_up(self, step: int, state: State) -> None:
        """Runs the health check, samples and evaluation that a stop at the saved `step` cut off."""
        metadata, is_last = self.checkpoints.metadata(step), self.budget.is_spent()
        self.alarm = metadata["alarm"]
        with stopping.stop_requests() as should_stop:
            if metadata.get("stopped"):
                samples = is_last or step in self.periods.sample
                if samples or step in self.periods.save:
                    self._check_health(step, state, may_repeat=True)
                if samples or step in self.periods.preview:
                    self._preview(step, state, may_repeat=True)
            evaluation = self.evaluation if is_last or step in self.periods.evaluate else None
            if evaluation and not evaluation.is_done(step):
                evaluation.run(step, state, self.alarm)
        if should_stop() and step < self.steps:
            raise Stopped(f"Stopped at the saved step {step}. The same command resumes.")

    def _train(
        self,
        state: State,
        start: int,
        prefetcher: Prefetcher,
        rollbacks: int,
        should_stop: Callable[[], bool],
    ) -> None:
        program = self.program
        metrics: Metrics = {}
        found: Metrics = {}
        profile = profiler(program.task.config, self.workdir, start)
        arrays.local_checksums(arrays.flatten(state))  # Compiled now, so that no save waits.
        throughput = Throughput(program, prefetcher, start)
        self.budget.start(start)
        with progress_bar("Training", self.steps, "step", initial=start) as bar:
            for step in range(start + 1, self.steps + 1):
                previous = found
                # They are all taken first, so that bad input never leaves a step half done.
                batches = self._batches_of(step, prefetcher, busy_with=found)
                state, found = program.step(state, batches, step, rollbacks)
                metrics |= found
                self._finished = step, state, metrics

                # Waiting for the step before keeps one queued, and delays a signal by two at most.
                jax.block_until_ready(previous)
                bar.update()
                profile(step, state)
                self.checkpoints.check()
                due = step in self.periods
                # Hosts compare clocks only at steps that they all know in advance.
                reason = self._stop_reason(step, should_stop, due or jax.process_count() == 1)
                if not (due or reason):
                    continue
                jax.block_until_ready(state)
                with throughput.paused():
                    values = _finite(jax.device_get(metrics), step)
                    if reason or step in self.periods.log:
                        self._log(step, values | throughput.lap(step))
                    # The callback may answer the log, and later the scores.
                    reason = reason or self._stop_reason(step, should_stop)
                    if reason is not _Reason.SIGNAL:
                        reason = self._save_and_evaluate(step, state, bool(reason)) or reason
                    if reason := reason or self._stop_reason(step, should_stop):
                        self._stop(step, state, reason)
                        return

    def _stop_reason(
        self, step: int, should_stop: Callable[[], bool], reads_clock: bool = False
    ) -> _Reason | None:
        """Every host calls it, and gets the same answer."""
        if should_stop() and step < self.steps:
            return _Reason.SIGNAL
        if reads_clock and self.budget.is_spent():
            return _Reason.CLOCK
        return (
            _Reason.CALLBACK if step in self.periods and self.reporter.is_told_to_stop() else None
        )

    def _batches_of(self, step: int, prefetcher: Prefetcher, busy_with: Metrics) -> list[Batch]:
        """A save needs every host, so one whose input fails stops them all while it has batches."""
        batches = [prefetcher.next(busy_with) for _ in range(self.program.batches_per_step)]
        error, is_needed = prefetcher.error, step + stopping.steps_to_agree() <= self.steps
        # An outage would also defeat the save, and has an exit status of its own.
        if error and is_needed and not self._input_error and not storage_errors.outage(error):
            self._input_error = error
            stopping.stop_all_hosts_now()
        return batches

    def _save_and_evaluate(self, step: int, state: State, last: bool) -> _Reason | None:
        """Runs the health check, the save, the samples and the evaluation, each if it is due."""
        saves = last or step in self.periods.save
        samples = last or step in self.periods.sample
        evaluation = self.evaluation if last or step in self.periods.evaluate else None
        previews = samples or step in self.periods.preview
        if not (saves or previews or evaluation):
            return None
        state = self.program.finalize(state)
        if saves or samples:
            self._check_health(step, state)
        if saves:
            hosts.run_on_first(lambda: storage_errors.retried(self.reporter.flush))
            self._save(step, state)
        if previews:
            self._preview(step, state)
        try:
            if evaluation:
                evaluation.run(step, state, self.alarm)
        except Stopped:
            return _Reason.SIGNAL
        return None

    def _stop(self, step: int, state: State, reason: _Reason) -> None:
        self._save_at_once(step, state)
        if reason is not _Reason.SIGNAL:
            return
        with contextlib.suppress(Exception):  # The reporter tries again as it closes, and warns.
            self.reporter.flush()
        self._finish_saving()
        raise Stopped(f"Stopped after saving step {step}. The same command resumes.")

    def _rescue(self) -> None:
        """Saves the last finished step, if it is sound and the error still allows a save."""
        with contextlib.suppress(Exception):  # The first error is the one to report.
            self.checkpoints.wait()
            if self._finished and hosts.all_arrive():
                step, state, metrics = self._finished
                _finite(jax.device_get(metrics), step)
                self._save_at_once(step, state)
                self._finish_saving()
                _log.warning("An error ends the run, which is saved at step %d.", step)

    def _save_at_once(self, step: int, state: State) -> None:
        if step not in self.checkpoints.steps():
            self._save(step, self.program.finalize(state), stopped=True)

    def _finish_saving(self) -> None:
        self.checkpoints.wait()
        hosts.run_on_first(lambda: guard.mark_saved(self.workdir))
        for error in filter(None, hosts.gather(self._input_error and str(self._input_error))):
            raise UserError(f"{error}\nThe run is saved at step {self.checkpoints.steps()[-1]}.")

    def _save(self, step: int, state: State, stopped: bool = False) -> None:
        metadata = {
            "seconds": self.budget.seconds,
            "config": self.program.task.config.to_dict(),
            "healthy": step == self._checked_step and not self.alarm,
            "alarm": self.alarm,
            "stopped": stopped,
        }
        self.checkpoints.save(step, arrays.flatten(state), metadata)

    def _preview(self, step: int, state: State, *, may_repeat: bool = False) -> None:
        task = self.program.task
        report = task.preview(state[task.inference_player].variables)
        self.reporter.report(step, report, may_repeat=may_repeat)

    def _check_health(self, step: int, state: State, *, may_repeat: bool = False) -> None:
        report = self.program.task.diagnose(state, step)
        self.reporter.report(step, report, may_repeat=may_repeat)
        self.alarm, self._checked_step = hosts.run_on_first(lambda: report.alarm), step
        if not self.alarm:
            return
        healthy = self.checkpoints.newest_healthy()
        kept = [f"Step {healthy} is the newest healthy checkpoint, and is kept."] * bool(healthy)
        kept += [self.evaluation.describe_best()] if self.evaluation else []
        _log.warning("At step %d: %s", step, " ".join([self.alarm, *kept]))
        if self.program.task.max_rollbacks:
            raise Rollback

    def _log(self, step: int, values: dict[str, float]) -> None:
        self.reporter.report(step, Report(values))
        losses = [key for key in values if key.startswith("loss")]
        shown = [key for key in losses if key in _MAIN_LOSSES] or losses[:2]
        parts = [f"step {step}/{self.steps}", *(f"{key} {values[key]:.3f}" for key in shown)]
        parts.append(f"{values['steps_per_second']:.3g} steps/s")
        shares = {key: values.get(key, 0) for key in ("utilisation", "input_wait")}
        parts += [f"{key} {share:.0%}" for key, share in shares.items() if share >= 0.01]
        _log.info("  ".join([*parts, self.budget.describe_rest(step, self.steps)]))


def _finite(metrics: Metrics, step: int) -> dict[str, float]:
    values = {key: value.item() for key, value in metrics.items()}
    for key, value in values.items():
        if key.startswith("loss") and not math.isfinite(value):
            raise Diverged(f"{key} is {value} at step {step}.")
    return values
