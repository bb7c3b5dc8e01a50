"""Scoring a run's weights, and keeping the best of them in workdir/best."""

import logging
import math
from time import monotonic, sleep
from typing import Self

from etils import epath

from jaxgan.errors import Stopped, UserError
from jaxgan.tasks.base import Evaluator, State, Task
from jaxgan.training import arrays, hosts
from jaxgan.training.checkpoints import Checkpoints, Damaged
from jaxgan.training.manifest import Manifest
from jaxgan.training.reporting import Reporter
from jaxgan.training.stopping import stop_requests
from jaxgan.training.stored import saved_steps

_log = logging.getLogger(__name__)
POLL_SECONDS = 5.0


class Evaluation:
    def __init__(
        self, task: Task, evaluator: Evaluator, workdir: epath.Path, reporter: Reporter
    ) -> None:
        self._task, self._evaluator = task, evaluator
        self._workdir, self._reporter = workdir, reporter
        self._best = Checkpoints(workdir / "best", keep=1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._best.__exit__(*exception)

    def is_done(self, step: int) -> bool:
        return self._reporter.has(step, self._evaluator.goal)

    def run(self, step: int, state: State) -> None:
        report = self._evaluator.evaluate(state[self._task.served].variables)
        shown = [f"{key} {value:.4g}" for key, value in report.scalars.items()]
        _log.info("step %d  %s", step, "  ".join(shown[:8]))
        goal = self._evaluator.goal
        # Scores from other data, feature weights or sample counts cannot be compared.
        method = [goal, self._task.config.data.eval_source, dict(report.method)]
        if self._is_best(report.scalars[goal], method):
            self._best.discard_after(step - 1)
            hosts.decide(lambda: self._manifest.write(self._workdir / "best"))
            notes = {"score": report.scalars[goal], "method": method}
            self._best.save(step, arrays.by_name(state), notes)
        self._reporter.report(step, report, may_repeat=True)
        self._reporter.flush()

    def of_checkpoint(self, step: int) -> None:
        shapes = self._task.state_shapes
        with Checkpoints(self._workdir) as checkpoints:
            try:
                found, problem = checkpoints.restore(step, arrays.by_name(shapes)), ""
            except Damaged as error:
                problem = str(error)
        if problems := list(filter(None, hosts.gather(problem))):
            raise Damaged(problems[0])
        self.run(step, self._task.devices.replicate(arrays.fill(shapes, found)))

    def follow(self, timeout: float) -> None:
        """Scores the newest checkpoint whenever there is a new one, until the run's last."""
        seen, deadline = None, monotonic() + timeout
        with stop_requests() as should_stop:
            while seen is None or seen < self._task.config.steps:
                if should_stop():
                    raise Stopped("Stopped following the run.")
                newest = max(saved_steps(self._workdir), default=None)
                if newest is not None and newest != seen:
                    self._unless_deleted(newest)
                    seen, deadline = newest, monotonic() + timeout
                elif hosts.gather(monotonic() > deadline)[0]:
                    _log.warning("No new checkpoint for %g seconds, so evaluation ends.", timeout)
                    break
                else:
                    sleep(min(POLL_SECONDS, timeout))

    def describe_best(self) -> str:
        self._best.wait()
        if not (steps := self._best.steps()):
            return ""
        notes = self._best.notes(steps[-1])
        return (
            f"The best checkpoint is step {steps[-1]} ({notes['method'][0]} {notes['score']:.4g}), "
            f"in {self._workdir / 'best'}."
        )

    def forget_best(self) -> None:
        self._best.discard_after(-1)

    @property
    def _manifest(self) -> Manifest:
        return Manifest(self._task.config, self._task.facts)

    def _is_best(self, score: float, method: list[object]) -> bool:
        self._best.wait()
        steps = self._best.steps()
        notes = self._best.notes(steps[-1]) if steps else {}
        if notes.get("method") != method:
            return math.isfinite(score)
        return (
            score > notes["score"] if self._evaluator.higher_is_better else score < notes["score"]
        )

    def _unless_deleted(self, step: int) -> None:
        if self.is_done(step):
            return
        try:
            self.of_checkpoint(step)
        except Damaged:
            sleep(POLL_SECONDS)  # Deleting takes a while.
            if step in saved_steps(self._workdir):
                raise
            _log.info("The trainer deleted step %d while it was being read.", step)


def require_evaluator(task: Task) -> Evaluator:
    if not (evaluator := task.evaluator()):
        raise UserError(
            "This config has nothing to evaluate with. Set config.data.eval_source, or for a GAN "
            "config.eval.features."
        )
    return evaluator
