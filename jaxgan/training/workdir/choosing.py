"""Which of its checkpoints a workdir stands for."""

import logging
from typing import Any, NamedTuple

from etils import epath

from jaxgan.errors import UserError
from jaxgan.training.cluster import hosts
from jaxgan.training.workdir import best, checkpoints
from jaxgan.training.workdir.jsonl import JsonlWriter

Step = int | str | None  # A number, "last" or "best". None takes the best sound checkpoint.

_log = logging.getLogger(__name__)

ALARM = "eval/alarm"  # In metrics.jsonl.


class Choice(NamedTuple):
    folder: epath.Path  # The workdir, or one of its best folders.
    step: int
    weights_only: bool
    reason: str  # A phrase that follows "step N,".
    is_plain: bool  # Whether it is what a user would take for granted.

    def announce(self, workdir: epath.PathLike) -> None:
        level = logging.INFO if self.is_plain else logging.WARNING
        _log.log(level, "Taking step %d of %s, %s", self.step, workdir, self.reason)


def check_step(step: Step) -> None:
    if isinstance(step, str) and step not in ("last", "best"):
        raise UserError(f"The step is {step!r}, but must be a number, 'last' or 'best'.")


def of_record(workdir: epath.Path, record: best.Record) -> Choice:
    reason = f"the best by {record.metric} ({record.score:.4g})."
    reason += f" It raised an alarm: {record.alarm}" * bool(record.alarm)
    return Choice(
        workdir / record.folder, record.step, record.weights_only, reason, not record.alarm
    )


def judged_checkpoints(workdir: epath.Path) -> dict[int, dict[str, Any]]:
    """Each checkpoint's metadata, with any alarm from its evaluation, which follows the save."""
    rows = [row for row in JsonlWriter(workdir).rows() if "eval/copied" in row or ALARM in row]
    saved = checkpoints.read_all_metadata(workdir)
    for step, metadata in saved.items():
        latest = max(
            (row for row in rows if row["step"] <= step), key=lambda row: row["step"], default={}
        )
        if latest.get(ALARM):
            metadata.update(alarm=metadata["alarm"] or latest[ALARM], healthy=False)
    return saved


def choose(workdir: epath.Path, step: Step, prefers_best: bool) -> Choice:
    """`prefers_best` is for a task that is scored on held-out data. Every host calls it."""
    steps = checkpoints.saved_steps(workdir)
    found = hosts.run_on_first(lambda: [*judged_checkpoints(workdir).items()])
    alarms = {number: metadata["alarm"] for number, metadata in found if metadata["alarm"]}
    records = best.read_records(workdir)
    leader = next(iter(best.by_method(records)), None)

    def saved(number: int, reason: str) -> Choice:
        reason += f" It raised an alarm: {alarms[number]}" if number in alarms else ""
        return Choice(workdir, number, False, reason, number not in alarms)

    if not (steps or records):
        raise UserError(f"{workdir} has no checkpoint yet. Let the run go on until it saves one.")
    if step == "best" or (not steps and step in (None, "last")):
        if not leader:
            raise UserError(f"No step of {workdir} has been scored, so none is the best.")
        return of_record(workdir, leader)
    if step == "last":
        return saved(steps[-1], "its last.")
    if step is not None:
        if step in steps:
            return saved(int(step), "as asked.")
        if kept := [record for record in records if record.step == step]:
            return of_record(workdir, kept[0])
        every = sorted({*steps, *(record.step for record in records)})
        raise UserError(f"{workdir} has no step {step}. It has {', '.join(map(str, every))}.")

    # A step that a stop saved had no check of its own, so beside an alarm it is not trusted.
    sound = [number for number, each in found if each.get("healthy") and number in steps]
    sound = sound or [number for number in steps if number not in alarms]
    if leader and not leader.alarm and (prefers_best or not sound):
        choice = of_record(workdir, leader)
    elif sound and steps[-1] in alarms:
        choice = saved(sound[-1], "the newest that raised no alarm.")
    else:
        choice = saved(steps[-1], "its last.")
    if choice.step == steps[-1]:
        return choice
    passed = f" At step {steps[-1]}: {alarms[steps[-1]]}" if steps[-1] in alarms else ""
    reason = f"{choice.reason}{passed} For step {steps[-1]}, add --step=last."
    return choice._replace(reason=reason, is_plain=False)
