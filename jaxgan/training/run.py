"""A job from start to end: every check first, then training or evaluation."""

import contextlib
import dataclasses
import hashlib
import logging
import pathlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
from etils import epath
from ml_collections import ConfigDict

from jaxgan import environment, user_code
from jaxgan.devices import Devices
from jaxgan.errors import Diverged, Unavailable, UserError
from jaxgan.io import download, files, storage_errors
from jaxgan.registry import TASKS
from jaxgan.settings import loading
from jaxgan.tasks.base import OWN_DATA, Task, TrainingData
from jaxgan.training import announcements
from jaxgan.training.cluster import allocator, hosts, stopping
from jaxgan.training.evaluation import Evaluation, require_evaluator
from jaxgan.training.loop import Loop, Rollback
from jaxgan.training.periods import Periods
from jaxgan.training.prefetch import Prefetcher
from jaxgan.training.program import Program, check_batch_size, check_sizes, compilation_cache
from jaxgan.training.throughput import Budget
from jaxgan.training.workdir import (
    arrays,
    best,
    differences,
    guard,
    origins,
    own_code,
    resuming,
    starts,
)
from jaxgan.training.workdir.checkpoints import Checkpoints, saved_steps
from jaxgan.training.workdir.jsonl import Row
from jaxgan.training.workdir.locking import lock_workdir
from jaxgan.training.workdir.manifest import Manifest, inherit_sizes
from jaxgan.training.workdir.reporting import Reporter
from jaxgan.training.workdir.resuming import Named
from jaxgan.training.workdir.stored import starting_weights

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Options:
    """What a job takes beside its config."""

    mode: str | None  # None trains and scores; a run that is given no config goes on as it was.
    allow_changes: bool
    eval_timeout: float
    price_per_hour: float
    command: Sequence[str] = ()  # For the workdir's record of its starts.
    wants_stop: Callable[[Row], bool] | None = None  # It gets each new row of metrics.

    @property
    def trains(self) -> bool:
        return not self.mode or self.mode.startswith("train")


class _Accepted(NamedTuple):
    config: ConfigDict
    mode: str
    before: Manifest | None  # None unless the workdir holds a checkpoint or a best step.
    recipe: str | None


@dataclasses.dataclass(frozen=True)
class _Job:
    """A job that has passed the checks of its config, its data and its workdir."""

    task: Task
    data: TrainingData
    workdir: epath.Path
    options: Options
    mode: str
    before: Manifest | None
    recipe: str | None
    changes: list[str]

    @property
    def scores_as_before(self) -> bool:
        old = self.before.config if self.before else self.task.config
        return differences.scoring(old) == differences.scoring(self.task.config)

    def record_start(self, step: int) -> None:
        start = self.options.command, self.mode, step, self.task.devices, self.changes
        _write(self.workdir, lambda: starts.record(self.workdir, *start))
        _write(self.workdir, download.keep_fetched)


def train(
    named: Named,
    workdir: epath.PathLike,
    options: Options,
    devices: Devices | None = None,
    data: TrainingData | None = None,
) -> ConfigDict:
    """The work of `jaxgan.train` and of the command. Returns the config that the job had.

    `data` takes the place of the task's own.
    """
    if (mode := options.mode) not in (None, *loading.MODES):
        raise UserError(f"The mode is {mode!r}, but must be one of {', '.join(loading.MODES)}.")
    environment.initialize()
    hosts.join()
    workdir = files.absolute(workdir)
    with storage_errors.explained(), download.kept_in(workdir):
        with compilation_cache():  # The cache stays out of a workdir until that is accepted.
            accepted = _accept(named, workdir, options)
        with compilation_cache(workdir):
            job = _open(accepted, workdir, options, devices or Devices.of(), data)
            _train(job) if options.trains else _evaluate(job)
    return job.task.config


def check(
    named: Named, workdir: epath.PathLike, options: Options, device_count: int, rented: bool = False
) -> None:
    """Finds the mistakes that `train` would on so many devices, and leaves the workdir as it is.

    If the devices are to be `rented`, it also refuses a batch that would make them wait.
    """
    environment.initialize()
    workdir = files.absolute(workdir)
    with storage_errors.explained(), download.kept_in(workdir):
        one_device = Devices.of(jax.local_devices()[:1])
        job = _open(_accept(named, workdir, options), workdir, options, one_device, None)
        if options.trains:
            check_batch_size(job.task, device_count)
            Program(job.task)
            if rented:
                job.task.check_devices(device_count)
        evaluator = job.task.evaluator() if job.mode != "train" else None
        saved = max(saved_steps(workdir), default=None)
        weights = starting_weights(job.task) if saved is None else None
        announcements.announce_data(job.task, job.data)
        announcements.announce_scoring(evaluator)
        announcements.announce_weights(job.task, saved, weights)
        job.task.check_data(job.data)


def _accept(named: Named, workdir: epath.Path, options: Options) -> _Accepted:
    """Checks the config and the workdir."""
    guard.check_place(workdir)
    stored = storage_errors.retried(lambda: resuming.read_workdir(workdir))
    has_work = bool(saved_steps(workdir) or best.read_records(workdir))
    if has_work and not stored:  # A trainer beside this job may just have begun.
        stored = resuming.read_workdir(workdir)
    config = resuming.config_for(named, workdir, stored, has_work)
    guard.accept(workdir, config.get("data", {}))
    recipe = loading.recipe_of(config, stored.recipe if stored else "")
    mode = options.mode or "train_and_eval"
    if stored and not options.mode and named.config == "":
        mode = stored.mode
        if mode == "train":
            _log.info("The run had --mode=train. To score it too, add --mode=train_and_eval.")
    return _Accepted(config, mode, stored if has_work else None, recipe)


def _open(
    accepted: _Accepted,
    workdir: epath.Path,
    options: Options,
    devices: Devices,
    data: TrainingData | None,
) -> _Job:
    """Opens the data and builds the task, once the hosts agree on their config and code."""
    config, mode, before, recipe = accepted
    inherit_sizes(config, before)
    settings = {f"config.{key}": value for key, value in loading.flatten(config).items()}
    versions = {"jaxgan's code": _code_digest(), "JAX's version": jax.__version__}
    versions["your code"] = user_code.digest()
    hosts.require_agreement(settings | versions | {"mode": mode})
    origin = {} if data is None else {OWN_DATA: True}
    if data is None:
        data = storage_errors.retried(lambda: resuming.open_data(config, workdir, before))
    hosts.require_agreement({f"the data's {key}": value for key, value in data.facts.items()})
    task = TASKS[config.task](config, data.facts | origin, devices)
    task.data = data
    check_sizes(task)
    changes = []
    if before:
        allowed = options.allow_changes
        changes = resuming.check_changes(workdir, before, task, allowed, options.trains)
    return _Job(task, data, workdir, options, mode, before, recipe, changes)


def _train(job: _Job) -> None:
    task, workdir, options, config = job.task, job.workdir, job.options, job.task.config
    evaluator = storage_errors.retried(task.evaluator) if job.mode != "train" else None
    program = Program(task)
    given = None if job.before else starting_weights(task)  # A mistake leaves no folder behind.
    announcements.announce_data(task, job.data)
    announcements.announce_scoring(evaluator)
    manifest = Manifest(
        config,
        task.facts,
        rollbacks=job.before.rollbacks if job.before else 0,
        recipe=job.recipe,
        mode=job.mode,
        scores=bool(evaluator),
        code=own_code.describe(config),
        origins=origins.of(job.before or Manifest(config, task.facts)),
        migrated=job.before.migrated if job.before else (),
    )
    with contextlib.ExitStack() as stack:
        check_lock = _lock(workdir, stack)
        checkpoints = stack.enter_context(Checkpoints(workdir, config.keep_checkpoints, check_lock))
        steps = checkpoints.steps()
        if steps and not job.before:  # Its changes have not been checked against that run.
            raise Unavailable(f"Another trainer has just used {workdir}. Run the command again.")
        reporter = stack.enter_context(Reporter(workdir, wants_stop=options.wants_stop))
        evaluation = None
        if evaluator:
            evaluation = Evaluation(task, evaluator, workdir, reporter, True, job.scores_as_before)
            stack.enter_context(evaluation)
        spent = checkpoints.metadata(steps[-1]).get("seconds", 0) if steps else 0
        budget = Budget(config.max_hours, options.price_per_hour, spent)
        loop = Loop(program, Periods.of(task), workdir, checkpoints, reporter, evaluation, budget)
        try:
            is_first = True
            while not _attempt(job, loop, manifest, given, is_first):
                manifest, is_first = _roll_back(loop, manifest), False
        except Diverged as error:
            checkpoints.wait()
            if steps := checkpoints.steps():
                cure = f"Step {steps[-1]} is the last good checkpoint. Try lower learning rates, "
                cure += "with --allow_changes to go on from there."
            else:
                cure = "No checkpoint was saved. Try lower learning rates."
            raise Diverged(f"Training has failed: {error} {cure}") from None
        reached = max(checkpoints.steps(), default=0)
        if reached < config.steps and reporter.is_told_to_stop():
            _log.info("The callback has ended the run, which is saved at step %d.", reached)
        elif reached < config.steps:
            _log.info(
                f"The run has used its {config.max_hours:g} hours, and is saved at step {reached} "
                f"of {config.steps}. Raise --config.max_hours to train on."
            )
        if evaluation:
            for line in filter(None, [evaluation.describe_best(), evaluation.verdict(reached)]):
                _log.info("%s", line)


def _write(workdir: epath.Path, write: Callable[[], None]) -> None:
    with storage_errors.writing(workdir):
        hosts.run_on_first(lambda: storage_errors.retried(write))


def _lock(workdir: epath.Path, stack: contextlib.ExitStack) -> Callable[[], None]:
    """The first host holds the lock until `stack` closes. Returns the check that it still does."""
    held = [lambda: None]
    with storage_errors.writing(workdir):
        hosts.run_on_first(lambda: held.append(stack.enter_context(lock_workdir(workdir))))
    return held[-1]


def _attempt(
    job: _Job, loop: Loop, manifest: Manifest, given: arrays.Table | None, is_first: bool
) -> bool:
    """Trains from the newest checkpoint to the end. Returns False if the run must roll back.

    `given` replaces a new run's initial values.
    """
    program, task = loop.program, job.task
    saved = max(loop.checkpoints.steps(), default=None)
    start, loop.alarm = saved or 0, ""
    if saved is not None:
        state = program.place(loop.checkpoints.restore(start, arrays.flatten(task.state_shapes)))
        # An imported checkpoint has no config of its own.
        then = loop.checkpoints.metadata(start).get("config")
        state = task.resumed(state, then or (job.before or manifest).config.to_dict())
    elif given is None:
        given = starting_weights(task)
    announcements.announce_weights(task, saved, given)
    announcements.announce_devices(task)
    announcements.announce_pictures(task, job.workdir, loop.periods, start)
    _write(job.workdir, lambda: manifest.write(job.workdir))
    _write(job.workdir, lambda: loop.reporter.rewind(start))
    if is_first:
        job.record_start(start)
    try:
        if start:
            loop.catch_up(start, state)
        if start >= loop.steps:
            _log.info("The run has finished %d steps. Raise --config.steps to train on.", start)
            return True
        if loop.budget.is_spent():
            return True
        reads = program.batches_per_step
        ahead = 2 * reads, stopping.steps_to_agree() * reads
        with Prefetcher(job.data.batches, start * reads, task.devices, *ahead) as prefetcher:
            program.compile(finalizer=True)  # Before the loop starts its clock.
            allocator.keep_freed_blocks(program.temporary_bytes)
            if saved is None:
                state = jax.block_until_ready(program.initial_state(given or {}))
            loop.run(state, start, prefetcher, manifest.rollbacks)
    except Rollback:
        return False
    return True


def _roll_back(loop: Loop, manifest: Manifest) -> Manifest:
    most, checkpoints = loop.program.task.max_rollbacks, loop.checkpoints
    if manifest.rollbacks >= most:
        raise Diverged(f"it is still unhealthy after {manifest.rollbacks} rollbacks.")
    checkpoints.wait()
    steps = checkpoints.steps()
    healthy = [step for step in steps if checkpoints.metadata(step).get("healthy")]
    target = max(healthy or steps[:1], default=0)
    checkpoints.discard(*(step for step in steps if step > target))
    count = manifest.rollbacks + 1
    _log.warning("Going back to step %d, with other randomness (%d of %d).", target, count, most)
    return dataclasses.replace(manifest, rollbacks=count)


def _evaluate(job: _Job) -> None:
    task, workdir, options = job.task, job.workdir, job.options
    evaluator = require_evaluator(task)
    if options.mode != "continuous_eval" and not saved_steps(workdir):
        raise UserError(
            f"{workdir} has no checkpoint to evaluate. Train first, or check --workdir."
        )
    announcements.announce_scoring(evaluator)
    if job.before:  # Otherwise the folder stays empty for its trainer.
        job.record_start(max(saved_steps(workdir), default=0))
    with (
        Reporter(workdir, "eval", options.wants_stop) as reporter,
        Evaluation(task, evaluator, workdir, reporter, False, job.scores_as_before) as evaluation,
    ):
        if options.mode == "continuous_eval":
            evaluation.follow(options.eval_timeout)
            return
        with stopping.stop_requests():
            while not evaluation.score_unless_deleted(saved_steps(workdir)[-1]):
                pass


def _code_digest() -> str:
    sources = sorted(pathlib.Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
