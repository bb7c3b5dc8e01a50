"""A job from start to end: every check first, then training or evaluation."""

import contextlib
import dataclasses
import errno
import hashlib
import logging
import os
import pathlib
from collections.abc import Iterator

import jax
from etils import epath
from ml_collections import ConfigDict

from jaxgan import files
from jaxgan.data import storage_errors
from jaxgan.devices import Devices
from jaxgan.errors import Diverged, UserError
from jaxgan.settings import loading
from jaxgan.tasks.base import Task, TrainingData
from jaxgan.tasks.registry import TASKS
from jaxgan.training import allocator, arrays, hosts, resuming
from jaxgan.training.checkpoints import Checkpoints
from jaxgan.training.claim import claim
from jaxgan.training.evaluation import Evaluation, require_evaluator
from jaxgan.training.feed import Feed
from jaxgan.training.loop import Alarm, Loop
from jaxgan.training.manifest import Manifest, with_input_version
from jaxgan.training.program import Program, keep_compilations
from jaxgan.training.reporting import Reporter
from jaxgan.training.stored import saved_steps, starting_weights

_log = logging.getLogger(__name__)


def train(
    config: ConfigDict,
    workdir: epath.PathLike,
    mode: str = "train_and_eval",
    *,
    allow_changes: bool = False,
    eval_timeout: float = 3600,
    devices: Devices | None = None,
) -> None:
    """Trains, resumes or evaluates the run in `workdir`.

    Raises UserError for a mistake, Diverged if training fails, and Stopped after a signal.
    """
    if mode not in loading.MODES:
        raise UserError(f"The mode is {mode!r}, but must be one of {', '.join(loading.MODES)}.")
    workdir = files.absolute(workdir)
    with _plain_storage_errors(workdir):
        keep_compilations(workdir)
        task, data = _open(config, workdir, devices or Devices.of(), mode)
        if mode.startswith("train"):
            _train(task, data, workdir, mode == "train_and_eval", allow_changes)
        else:
            _evaluate(
                task, workdir, eval_timeout if mode == "continuous_eval" else None, allow_changes
            )


def check(
    config: ConfigDict, workdir: epath.PathLike, mode: str, *, allow_changes: bool = False
) -> None:
    """Finds the mistakes that `train` would, on any machine, and leaves the workdir as it is."""
    workdir = files.absolute(workdir)
    with _plain_storage_errors(workdir):
        task, data = _open(config, workdir, Devices.of(jax.local_devices()[:1]), mode)
        if mode != "train":
            task.evaluator()
        if (before := resuming.read_workdir(workdir)) and saved_steps(workdir):
            resuming.check_changes(workdir, before, task, allow_changes)
        else:
            starting_weights(task)
        task.check_data(data)


def _open(
    config: ConfigDict, workdir: epath.Path, devices: Devices, mode: str
) -> tuple[Task, TrainingData]:
    loading.check(config)
    config = with_input_version(config, workdir)
    settings = {f"config.{key}": value for key, value in loading.flatten(config).items()}
    versions = {"jaxgan's code": _code_digest(), "JAX's version": jax.__version__}
    hosts.require_agreement(settings | versions | {"mode": mode})
    data = TASKS[config.task].open_data(config)
    hosts.require_agreement({f"the data's {key}": value for key, value in data.facts.items()})
    return TASKS[config.task](config, data.facts, devices), data


def _train(
    task: Task, data: TrainingData, workdir: epath.Path, evaluates: bool, allow_changes: bool
) -> None:
    program = Program(task)
    evaluator = task.evaluator() if evaluates else None
    with contextlib.ExitStack() as stack:
        before = resuming.read_workdir(workdir)
        given = None if before else starting_weights(task)  # A mistake leaves no folder behind.
        hosts.decide(lambda: stack.enter_context(claim(workdir)))
        checkpoints = stack.enter_context(Checkpoints(workdir, task.config.keep_checkpoints))
        manifest = Manifest(task.config, task.facts)
        if before and checkpoints.steps():
            resuming.check_changes(workdir, before, task, allow_changes)
            manifest = dataclasses.replace(manifest, rollbacks=before.rollbacks)
        reporter = stack.enter_context(Reporter(workdir))
        evaluation = None
        if evaluator:
            evaluation = stack.enter_context(Evaluation(task, evaluator, workdir, reporter))
            if not checkpoints.steps():
                evaluation.forget_best()
        _announce(task)
        loop = Loop(program, workdir, checkpoints, reporter, evaluation)
        try:
            while not _attempt(loop, data, manifest, given):
                manifest = _roll_back(loop, manifest)
        except Diverged as error:
            checkpoints.wait()
            steps = checkpoints.steps()
            kept = (
                f"Step {steps[-1]} is the last good checkpoint." if steps else "Nothing was saved."
            )
            raise Diverged(
                f"Training has failed: {error} {kept} Try lower learning rates"
                + (", with --allow_changes to go on from there." if steps else ".")
            ) from None
        if evaluation and (best := evaluation.describe_best()):
            _log.info(best)


def _attempt(
    loop: Loop, data: TrainingData, manifest: Manifest, given: arrays.Table | None
) -> bool:
    """Trains from the newest checkpoint to the end, or returns false after an alarm."""
    program, task = loop.program, loop.program.task
    start = max(loop.checkpoints.steps(), default=0)
    if resumes := bool(loop.checkpoints.steps()):
        state = program.place(loop.checkpoints.restore(start, arrays.by_name(task.state_shapes)))
    elif given is None:
        given = starting_weights(task)
    hosts.decide(lambda: manifest.write(loop.workdir))
    loop.reporter.rewind(start)
    if resumes and start:
        loop.catch_up(start, state)
    if start >= task.config.steps:
        _log.info("The run has finished %d steps. Raise --config.steps to train on.", start)
        return True
    reads = program.batches_per_step
    with Feed(data.batches(start * reads), task.devices, depth=2 * reads) as feed:
        _log.info(f"Resuming at step {start}." if resumes else "Starting afresh.")
        program.compile()  # Now, so that it stays out of the first rate.
        allocator.keep_freed_blocks(program.temporary_bytes)
        if not resumes:
            state = jax.block_until_ready(program.initial_state(given or {}))
        try:
            loop.run(state, start, feed, manifest.rollbacks)
        except Alarm:
            return False
    return True


def _roll_back(loop: Loop, manifest: Manifest) -> Manifest:
    most, checkpoints = loop.program.task.max_rollbacks, loop.checkpoints
    if manifest.rollbacks >= most:
        raise Diverged(f"it is still unhealthy after {manifest.rollbacks} rollbacks.")
    checkpoints.wait()
    steps = checkpoints.steps()
    healthy = [step for step in steps if checkpoints.notes(step).get("healthy")]
    target = max(healthy or steps[:1], default=0)
    checkpoints.discard_after(target)
    count = manifest.rollbacks + 1
    _log.warning("Going back to step %d, with other randomness (%d of %d).", target, count, most)
    return dataclasses.replace(manifest, rollbacks=count)


def _evaluate(task: Task, workdir: epath.Path, timeout: float | None, allow_changes: bool) -> None:
    evaluator = require_evaluator(task)
    if before := resuming.read_workdir(workdir):
        resuming.check_changes(workdir, before, task, allow_changes)
    steps = saved_steps(workdir)
    if timeout is None and not steps:
        raise UserError(
            f"{workdir} has no checkpoint to evaluate. Train first, or check --workdir."
        )
    with (
        Reporter(workdir, events="eval") as reporter,
        Evaluation(task, evaluator, workdir, reporter) as evaluation,
    ):
        if timeout is None:
            evaluation.of_checkpoint(steps[-1])
        else:
            evaluation.follow(timeout)


def _announce(task: Task) -> None:
    devices, count = task.devices, jax.process_count()
    sizes = {
        name: sum(array.size for array in jax.tree.leaves(player.params))
        for name, player in task.state_shapes.items()
        if player.optimizer_state
    }
    _log.info(
        f"{devices.count} x {devices.kind} on {count} host{'s' * (count > 1)}, batch "
        f"{task.config.batch_size} ({task.config.batch_size // devices.count} per device), "
        f"{task.dtype}. Parameters: {', '.join(f'{name} {n:,}' for name, n in sizes.items())}."
    )


def _code_digest() -> str:
    sources = sorted(pathlib.Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


@contextlib.contextmanager
def _plain_storage_errors(workdir: epath.Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        # TensorStore and TensorFlow raise their own types, but quote the system's words.
        for code, cure in _WRITE_FAULTS.items():
            if os.strerror(code) in str(error) and not files.is_remote(workdir):
                raise UserError(
                    f"Cannot write in {workdir}: {os.strerror(code)}. Any earlier checkpoints are "
                    f"whole. {cure}"
                ) from error
        if plain := storage_errors.explain(error):
            raise plain from error
        raise


_WRITE_FAULTS = {
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Make room, and the same command resumes."
    ),
    **dict.fromkeys(
        (errno.EACCES, errno.EROFS, errno.ENOTDIR), "Choose a --workdir that you can write."
    ),
}
