"""Scoring a run's weights, and keeping the best of them in workdir/best."""

import contextlib
import logging
from time import monotonic, sleep

from etils import epath

from jaxgan.errors import Stopped, UserError
from jaxgan.io import storage_errors
from jaxgan.tasks.base import Evaluator, State, Task
from jaxgan.training.cluster import hosts
from jaxgan.training.cluster.stopping import stop_requests
from jaxgan.training.workdir import arrays
from jaxgan.training.workdir.best import Best
from jaxgan.training.workdir.checkpoints import Checkpoints, Damaged
from jaxgan.training.workdir.reporting import Reporter
from jaxgan.training.workdir.stored import saved_steps

_log = logging.getLogger(__name__)
POLL_SECONDS = 5.0


class Evaluation(contextlib.AbstractContextManager["Evaluation"]):
    def __init__(
        self, task: Task, evaluator: Evaluator, workdir: epath.Path, reporter: Reporter
    ) -> None:
        self._task, self._evaluator = task, evaluator
        self._workdir, self._reporter = workdir, reporter
        evaluator.use_workdir(workdir)
        self.best = Best(task, workdir, evaluator.higher_is_better)

    def __exit__(self, *exception: object) -> None:
        self.best.close(*exception)

    def is_done(self, step: int) -> bool:
        return self._reporter.has(step, self._evaluator.goal)

    def run(self, step: int, state: State, saved_in: Checkpoints | None = None) -> None:
        """Scores `state`. If it is the best, it is copied from `saved_in` if that has the step."""
        report = self._evaluator.evaluate(state[self._task.inference_player].variables)
        shown = [f"{key} {value:.4g}" for key, value in report.scalars.items()]
        _log.info("step %d  %s", step, "  ".join(shown[:8]))
        goal = self._evaluator.goal
        # Scores from other data, feature weights or sample counts cannot be compared.
        method = [goal, self._task.config.data.eval_source, dict(report.method)]
        self.best.offer(step, state, report.scalars[goal], method, saved_in)
        self._reporter.report(step, report, may_repeat=True)
        storage_errors.retried(self._reporter.flush)

    def score_checkpoint(self, step: int) -> None:
        shapes = self._task.state_shapes
        with Checkpoints(self._workdir) as checkpoints:
            try:
                found, problem = checkpoints.restore(step, arrays.flatten(shapes)), ""
            except Damaged as error:
                problem = str(error)
        if problems := list(filter(None, hosts.gather(problem))):
            raise Damaged(problems[0])
        self.run(step, self._task.devices.replicate(arrays.unflatten(shapes, found)))

    def follow(self, timeout: float) -> None:
        """Scores the newest checkpoint whenever there is a new one, until the run's last."""
        seen, deadline = None, monotonic() + timeout
        with stop_requests() as should_stop:
            while seen is None or seen < self._task.config.steps:
                if self._reporter.is_told_to_stop():
                    break
                if should_stop():
                    raise Stopped("Stopped following the run.")
                newest = max(saved_steps(self._workdir), default=None)
                if newest is not None and newest != seen:
                    self._score_unless_deleted(newest)
                    seen, deadline = newest, monotonic() + timeout
                elif hosts.gather(monotonic() > deadline)[0]:
                    _log.warning("No new checkpoint for %g seconds, so evaluation ends.", timeout)
                    break
                else:
                    sleep(min(POLL_SECONDS, timeout))

    def _score_unless_deleted(self, step: int) -> None:
        if self.is_done(step):
            return
        try:
            self.score_checkpoint(step)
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
