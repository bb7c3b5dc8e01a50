"""A job from start to end: every check first, then training or evaluation."""

import contextlib
import dataclasses
import hashlib
import logging
import pathlib
from collections.abc import Callable

import jax
from etils import epath
from ml_collections import ConfigDict

from jaxgan import environment, user_code
from jaxgan.devices import Devices
from jaxgan.errors import Diverged, UserError
from jaxgan.io import files, storage_errors
from jaxgan.registry import TASKS
from jaxgan.settings import loading
from jaxgan.tasks.base import Task, TrainingData
from jaxgan.training import announcements
from jaxgan.training.cluster import allocator, hosts
from jaxgan.training.cluster.stopping import stop_requests
from jaxgan.training.evaluation import Evaluation, require_evaluator
from jaxgan.training.loop import Loop, Periods, Rollback
from jaxgan.training.prefetch import Prefetcher
from jaxgan.training.program import Program, check_sizes, compilation_cache
from jaxgan.training.throughput import Budget
from jaxgan.training.workdir import arrays, downloads, guard, resuming
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.jsonl import Row
from jaxgan.training.workdir.locking import lock_workdir
from jaxgan.training.workdir.manifest import Manifest, with_inherited_sizes, with_stored_versions
from jaxgan.training.workdir.reporting import Reporter
from jaxgan.training.workdir.stored import saved_steps, starting_weights

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Options:
    """What a job takes beside its config. None of it is stored with the run."""

    mode: str
    allow_changes: bool
    eval_timeout: float
    price_per_hour: float
    wants_stop: Callable[[Row], bool] | None = None  # It gets each new row of metrics.


def train(
    config: ConfigDict,
    workdir: epath.PathLike,
    options: Options,
    devices: Devices | None = None,
    data: TrainingData | None = None,
) -> None:
    """The work of `jaxgan.train` and of the command. `data` takes the place of the task's own."""
    if (mode := options.mode) not in loading.MODES:
        raise UserError(f"The mode is {mode!r}, but must be one of {', '.join(loading.MODES)}.")
    environment.initialize()
    hosts.join()
    workdir = files.absolute(workdir)
    with storage_errors.explained():
        with compilation_cache():  # The cache stays out of a workdir until that is accepted.
            _accept(workdir, config)
        with compilation_cache(workdir):
            task, data = _open(config, workdir, devices or Devices.of(), mode, data)
            if mode.startswith("train"):
                _train(task, data, workdir, options)
            else:
                _evaluate(task, workdir, options)


def check(config: ConfigDict, workdir: epath.PathLike, options: Options) -> None:
    """Finds the mistakes that `train` would, on any machine, and leaves the workdir as it is."""
    environment.initialize()
    workdir = files.absolute(workdir)
    with storage_errors.explained():
        _accept(workdir, config)
        task, data = _open(config, workdir, Devices.of(jax.local_devices()[:1]), options.mode, None)
        if options.mode != "train":
            task.evaluator()
        if (before := resuming.read_workdir(workdir)) and saved_steps(workdir):
            resuming.check_changes(workdir, before, task, options.allow_changes)
        else:
            starting_weights(task)
        task.check_data(data)


def _accept(workdir: epath.Path, config: ConfigDict) -> None:
    """Checks the config and the workdir, and restores the data that the run had downloaded."""
    loading.check(config)
    guard.accept(workdir, config.get("data", {}))
    downloads.restore(workdir, downloads.urls(config))


def _open(
    config: ConfigDict, workdir: epath.Path, devices: Devices, mode: str, data: TrainingData | None
) -> tuple[Task, TrainingData]:
    """Opens the data and builds the task, once the hosts agree on their config and code."""
    config = with_inherited_sizes(with_stored_versions(config, workdir), workdir)
    settings = {f"config.{key}": value for key, value in loading.flatten(config).items()}
    versions = {"jaxgan's code": _code_digest(), "JAX's version": jax.__version__}
    versions["your code"] = user_code.digest()
    hosts.require_agreement(settings | versions | {"mode": mode})
    if data is None:
        data = storage_errors.retried(lambda: TASKS[config.task].open_data(config))
    hosts.require_agreement({f"the data's {key}": value for key, value in data.facts.items()})
    task = TASKS[config.task](config, data.facts, devices)
    check_sizes(task)
    return task, data


def _train(task: Task, data: TrainingData, workdir: epath.Path, options: Options) -> None:
    evaluator = storage_errors.retried(task.evaluator) if options.mode != "train" else None
    program, config = Program(task), task.config
    with contextlib.ExitStack() as stack:
        before = resuming.read_workdir(workdir)
        given = None if before else starting_weights(task)  # A mistake leaves no folder behind.
        announcements.announce_data(task, data)
        announcements.announce_scoring(evaluator)
        check_lock = _lock(workdir, stack)
        checkpoints = stack.enter_context(Checkpoints(workdir, config.keep_checkpoints, check_lock))
        manifest = Manifest(task.config, task.facts)
        if before and checkpoints.steps():
            resuming.check_changes(workdir, before, task, options.allow_changes)
            manifest = dataclasses.replace(manifest, rollbacks=before.rollbacks)
        reporter = stack.enter_context(Reporter(workdir, wants_stop=options.wants_stop))
        evaluation = None
        if evaluator:
            evaluation = stack.enter_context(Evaluation(task, evaluator, workdir, reporter))
            if not checkpoints.steps():
                evaluation.best.forget()
        steps = checkpoints.steps()
        spent = checkpoints.metadata(steps[-1]).get("seconds", 0) if steps else 0
        budget = Budget(config.max_hours, options.price_per_hour, spent)
        periods = Periods(
            config.log_every, config.checkpoint_every, config.sample_every, config.eval_every
        )
        first = config.profile_start
        profiled = range(first, min(first + config.profile_steps, config.steps))
        parts = workdir, checkpoints, reporter, evaluation, budget
        loop = Loop(program, config.steps, periods, profiled, *parts)
        try:
            while not _attempt(loop, data, manifest, given, (before or manifest).config):
                manifest = _roll_back(loop, manifest)
        except Diverged as error:
            checkpoints.wait()
            if steps := checkpoints.steps():
                cure = f"Step {steps[-1]} is the last good checkpoint. Try lower learning rates, "
                cure += "with --allow_changes to go on from there."
            else:
                cure = "Nothing was saved. Try lower learning rates."
            raise Diverged(f"Training has failed: {error} {cure}") from None
        reached = max(checkpoints.steps(), default=0)
        if reached < config.steps and reporter.is_told_to_stop():
            _log.info("The callback has ended the run, which is saved at step %d.", reached)
        elif reached < config.steps:
            _log.info(
                f"The run has used its {config.max_hours:g} hours, and is saved at step {reached} "
                f"of {config.steps}. Raise --config.max_hours to train on."
            )
        if evaluation and (best := evaluation.best.describe()):
            _log.info(best)


def _lock(workdir: epath.Path, stack: contextlib.ExitStack) -> Callable[[], None]:
    """The first host holds the lock until `stack` closes. Returns the check that it still does."""
    held = [lambda: None]
    with storage_errors.writing(workdir):
        hosts.run_on_first(lambda: held.append(stack.enter_context(lock_workdir(workdir))))
    return held[-1]


def _attempt(
    loop: Loop,
    data: TrainingData,
    manifest: Manifest,
    given: arrays.Table | None,
    earlier: ConfigDict,
) -> bool:
    """Trains from the newest checkpoint to the end. Returns False if the run must roll back.

    `given` replaces a new run's initial values. `earlier` is the config to assume for a checkpoint
    from a version that stored none in it.
    """
    program, task = loop.program, loop.program.task
    saved = max(loop.checkpoints.steps(), default=None)
    start = saved or 0
    if start < loop.steps and loop.budget.is_spent():
        return True
    if saved is not None:
        state = program.place(loop.checkpoints.restore(start, arrays.flatten(task.state_shapes)))
        state = task.resumed(
            state, loop.checkpoints.metadata(start).get("config", earlier.to_dict())
        )
    elif given is None:
        given = starting_weights(task)
    announcements.announce_weights(task, saved, given)
    announcements.announce_devices(task)
    with storage_errors.writing(loop.workdir):
        hosts.run_on_first(lambda: storage_errors.retried(lambda: manifest.write(loop.workdir)))
        hosts.run_on_first(lambda: downloads.keep(loop.workdir, downloads.urls(task.config)))
        storage_errors.retried(lambda: loop.reporter.rewind(start))
    try:
        if start:
            loop.catch_up(start, state)
        if start >= loop.steps:
            _log.info("The run has finished %d steps. Raise --config.steps to train on.", start)
            return True
        reads = program.batches_per_step
        with Prefetcher(data.batches, start * reads, task.devices, depth=2 * reads) as prefetcher:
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
    checkpoints.discard_after(target)
    count = manifest.rollbacks + 1
    _log.warning("Going back to step %d, with other randomness (%d of %d).", target, count, most)
    return dataclasses.replace(manifest, rollbacks=count)


def _evaluate(task: Task, workdir: epath.Path, options: Options) -> None:
    evaluator = require_evaluator(task)
    if before := resuming.read_workdir(workdir):
        resuming.check_changes(workdir, before, task, options.allow_changes)
    steps = saved_steps(workdir)
    if options.mode != "continuous_eval" and not steps:
        raise UserError(
            f"{workdir} has no checkpoint to evaluate. Train first, or check --workdir."
        )
    announcements.announce_scoring(evaluator)
    with (
        Reporter(workdir, "eval", options.wants_stop) as reporter,
        Evaluation(task, evaluator, workdir, reporter) as evaluation,
    ):
        if options.mode == "continuous_eval":
            evaluation.follow(options.eval_timeout)
        else:
            with stop_requests():
                evaluation.score_checkpoint(steps[-1])


def _code_digest() -> str:
    sources = sorted(pathlib.Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
