"""Scoring a run's weights, and keeping the best of them."""

import contextlib
import dataclasses
import json
import logging
from time import monotonic, sleep

from etils import epath

from jaxgan.errors import Stopped, UserError
from jaxgan.io import storage_errors
from jaxgan.tasks.base import Evaluator, Report, State, Task, Weights
from jaxgan.training.cluster import hosts
from jaxgan.training.cluster.stopping import stop_requests
from jaxgan.training.workdir import arrays, best, differences
from jaxgan.training.workdir.checkpoints import Checkpoints, Damaged, saved_steps
from jaxgan.training.workdir.choosing import ALARM
from jaxgan.training.workdir.reporting import Reporter

_log = logging.getLogger(__name__)
POLL_SECONDS = 5.0
_NOISE = 0.02  # A score has turned for the worse once it is this share behind the best.


class Evaluation(contextlib.AbstractContextManager["Evaluation"]):
    def __init__(
        self,
        task: Task,
        evaluator: Evaluator,
        workdir: epath.Path,
        reporter: Reporter,
        is_trainer: bool,
        as_before: bool,
    ) -> None:
        """`as_before` says that the scoring settings are those of the scores in the log."""
        self._as_before = as_before
        self._task, self._evaluator = task, evaluator
        self._workdir, self._reporter = workdir, reporter
        evaluator.use_workdir(workdir)
        self.best = best.Best(task, workdir, is_trainer)
        self._warned_after: int | None = None  # The best step when the score last turned.

    def __exit__(self, *exception: object) -> None:
        try:
            if exception[0] in (None, Stopped):
                self.best.wait()
        finally:
            self.best.close(*exception)

    def is_done(self, step: int) -> bool:
        """Whether the step's score is logged, and no kill has kept it from becoming the best."""
        goal, logged = self._evaluator.goal, self._reporter.logged(step)
        if not self._as_before or (score := logged.get(goal)) is None:
            return False
        if logged.get(ALARM):
            return True
        rank = self._record(step, Report({goal: score})).rank
        return any(each.metric == goal and each.rank >= rank for each in self.best.records())

    def run(self, step: int, state: State, alarm: str) -> None:
        """Scores `state`, and keeps it if it is the best. `alarm` is its health check's."""
        weights = state[self._task.inference_player].variables
        report = self._score(step, weights)
        record = self._record(step, report, alarm)
        if displaced := self.best.make_way(record):
            old, old_weights, old_state = displaced
            if old.step != step:
                _log.info("The scoring method has changed, so the best step is scored again.")
                if not (again := self._score(old.step, old_weights)).alarm:
                    self.best.offer(
                        self._record(old.step, again, old.alarm), old_weights, old_state
                    )
        self._warn_if_worse(record)
        if report.alarm:  # Such as copying, which flatters the score.
            _log.warning("At step %d: %s This step cannot be the best.", step, report.alarm)
            report = dataclasses.replace(report, details={**report.details, ALARM: report.alarm})
        else:
            self.best.offer(record, weights, arrays.flatten(state))
        self._reporter.report(step, report, may_repeat=True)
        hosts.run_on_first(lambda: storage_errors.retried(self._reporter.flush))

    def describe_best(self) -> str:
        if not (record := self._best_record()):
            return ""
        return (
            f"The best checkpoint is step {record.step} ({record.metric} "
            f"{record.score:.4g}), in {self._workdir / record.folder}."
        )

    def verdict(self, last: int) -> str:
        """On the step that the other commands take: the best on held-out data, or the `last`."""
        record = self._best_record() if self._task.scores_held_out else None
        scores = self._reporter.logged(record.step if record else last)
        if scores.get(self._evaluator.goal) is None:
            return ""
        return self._evaluator.verdict(scores)["verdict"]

    def _best_record(self) -> best.Record | None:
        records = best.by_method(self.best.records())
        return next((each for each in records if each.metric == self._evaluator.goal), None)

    def score_checkpoint(self, step: int) -> None:
        shapes = self._task.state_shapes
        with Checkpoints(self._workdir) as checkpoints:
            try:
                alarm = checkpoints.metadata(step)["alarm"]
                found, problem = checkpoints.restore(step, arrays.flatten(shapes)), ""
            except Damaged as error:
                problem = str(error)
        if problems := list(filter(None, hosts.gather(problem))):
            raise Damaged(problems[0])
        state = self._task.devices.place(
            arrays.unflatten(shapes, found), self._task.state_shardings
        )
        self.run(step, state, alarm)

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
                    if not self.is_done(newest):
                        self.score_unless_deleted(newest)
                    seen, deadline = newest, monotonic() + timeout
                elif hosts.gather(monotonic() > deadline)[0]:
                    _log.warning("No new checkpoint for %g seconds, so evaluation ends.", timeout)
                    break
                else:
                    sleep(min(POLL_SECONDS, timeout))

    def score_unless_deleted(self, step: int) -> bool:
        """Returns False if a trainer deleted the step first."""
        try:
            self.score_checkpoint(step)
        except Damaged:
            sleep(POLL_SECONDS)  # Deleting takes a while.
            if step in saved_steps(self._workdir):
                raise
            _log.info("The trainer deleted step %d while it was being read.", step)
            return False
        self.best.wait()
        return True

    def _score(self, step: int, weights: Weights) -> Report:
        report = self._evaluator.evaluate(weights)
        shown = [f"{key} {value:.4g}" for key, value in report.scalars.items()]
        _log.info("step %d  %s", step, "  ".join(shown[:8]))
        return report

    def _record(self, step: int, report: Report, alarm: str = "") -> best.Record:
        goal = self._evaluator.goal
        # A split's name is no part of its content. Of a task that names no method, take its keys.
        method = {key: value for key, value in report.method.items() if not key.endswith("split")}
        method = json.loads(json.dumps(method)) or differences.scoring(self._task.config)
        score = float(report.scalars[goal])
        return best.Record(step, score, [goal, method], self._evaluator.higher_is_better, alarm)

    def _warn_if_worse(self, record: best.Record) -> None:
        rivals = [each for each in self.best.records() if each.method_id == record.method_id]
        leader = max(rivals, key=lambda each: each.rank, default=record)
        margin = _NOISE * abs(leader.score) * (-1 if leader.higher_is_better else 1)
        within_noise = dataclasses.replace(leader, score=leader.score + margin)
        has_turned = record.step > leader.step and record.rank < within_noise.rank
        if has_turned and self._task.scores_held_out and self._warned_after != leader.step:
            self._warned_after = leader.step
            _log.warning(
                f"The held-out {record.metric} has turned for the worse: {record.score:.4g} at "
                f"step {record.step}, after {leader.score:.4g} at step {leader.step}. The model "
                f"may be learning its data by heart. Step {leader.step} is kept, and the other "
                "commands take it until a better one comes."
            )


def require_evaluator(task: Task) -> Evaluator:
    if not (evaluator := task.evaluator()):
        raise UserError(
            "This config has nothing to evaluate with. Set config.data.eval_source, or for a GAN "
            "config.eval.features."
        )
    return evaluator
