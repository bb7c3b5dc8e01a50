"""A task's updates, compiled for its devices. This is the one place where training is jitted."""

import concurrent.futures
import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from jax.sharding import NamedSharding, PartitionSpec

from jaxgan.display.progress import wait_with_bar
from jaxgan.errors import UserError
from jaxgan.io import files
from jaxgan.settings import limits, loading
from jaxgan.tasks.base import Batch, Metrics, Rates, State, Task, Update
from jaxgan.training.flops import count_flops
from jaxgan.training.workdir import arrays

# Smaller arrays are not worth a collective of their own.
_LEAST_SHARDED_SIZE = 2**20
_CACHE_OPTIONS = (
    "jax_enable_compilation_cache",
    "jax_compilation_cache_dir",
    "jax_persistent_cache_min_compile_time_secs",
)


class Program:
    """A task's compiled updates. It needs only shapes, so its devices need not be there."""

    def __init__(self, task: Task) -> None:
        check_batch_size(task, task.devices.count)
        self.task = task
        self.schedule = task.schedule()
        for update in self.schedule:  # Every step reads as many batches, so a resume finds its own.
            if update.reads_batch != getattr(update.at(2), "reads_batch", False):
                raise UserError(
                    "An Update that skips steps (`every`) must have `reads_batch=False`, or an "
                    "`otherwise` with the same `reads_batch`."
                )
        if not self.batches_per_step:
            raise UserError("A task's schedule needs an Update that reads a batch.")
        self.shardings = _state_shardings(task)
        self.rates = {name: np.float32(rate) for name, rate in task.rates().items()}
        variants = [each for update in self.schedule for each in (update.at(2), update) if each]
        self._variants = list(dict.fromkeys(variants))
        self._trace = functools.cache(self._trace_anew)
        self._compiled: dict[Update, jax.stages.Compiled] = {}
        self._finalize: Any = None  # Jitted here, and replaced by `compile` with its compiled form.
        if finalize := task.finalizer():
            sharding = self.shardings[task.inference_player]
            self._finalize = jax.jit(finalize, in_shardings=(sharding,), out_shardings=sharding)

    @property
    def batches_per_step(self) -> int:
        return sum(update.reads_batch for update in self.schedule)

    def updates_of(self, step: int) -> Iterator[tuple[int, Update]]:
        """The updates that are due at `step`, each with its position in the schedule."""
        for position, update in enumerate(self.schedule):
            if due := update.at(step):
                yield position, due

    def mean_per_step(self, cost: Callable[[Update], float]) -> float:
        """The sum of `cost` over a step, in which a lazy update has its share."""

        def mean(update: Update) -> float:
            usual = cost(other) if (other := update.at(2)) else 0
            return usual + (cost(update) - usual) / update.every

        return sum(map(mean, self.schedule))

    @functools.cached_property
    def flops_per_step(self) -> float:
        return self.mean_per_step(lambda update: count_flops(self.traced[update].jaxpr.jaxpr))

    @property
    def traced(self) -> dict[Update, jax.stages.Traced]:
        return {update: self._trace(update) for update in self._variants}

    def compile(self, *, finalizer: bool = False) -> dict[Update, jax.stages.Compiled]:
        """Compiles the updates, once. `finalizer` adds the task's, so that no save waits for it."""
        if self._compiled:
            return self._compiled
        pool = concurrent.futures.ThreadPoolExecutor(1 if must_compile_in_order() else None)
        # Each program compiles while the next is being traced.
        jobs = [pool.submit(self._trace(each).lower().compile) for each in self._variants]
        if finalizer and self._finalize:
            shapes = self.task.state_shapes[self.task.inference_player]
            jobs.append(pool.submit(self._finalize.lower(shapes).compile))
        pool.shutdown(wait=False)  # A signal need not wait for the compiler.
        wait_with_bar("Compiling", jobs, "programs")
        compiled = [job.result() for job in jobs]
        if finalizer and self._finalize:
            self._finalize = compiled.pop()
        self._compiled = dict(zip(self._variants, compiled, strict=True))
        return self._compiled

    @property
    def temporary_bytes(self) -> int:
        """The most that any update needs on a device, beside its inputs and results."""
        analyses = (each.memory_analysis() for each in self.compile().values())
        return max(each.temp_size_in_bytes if each else 0 for each in analyses)

    def update(
        self, update: Update, state: State, batch: Batch, *counters: int
    ) -> tuple[State, Metrics]:
        """Runs `update` and donates `state`. `counters` are the rollbacks, step and position."""
        # All of the update's randomness follows from these numbers.
        seeds = np.array([self.task.config.seed, *counters], np.uint32)
        return self.compile()[update](state, batch, seeds, self.rates)

    def initial_state(self, given: arrays.Table) -> State:
        """A new run's state, with the arrays in `given` in place of their initial values."""
        # It runs once, and for a CPU its hundreds of small kernels take long to optimise.
        on_cpu = self.task.devices.platform == "cpu"
        init = jax.jit(
            lambda seed: self.task.init_state(jax.random.key(seed, impl="unsafe_rbg")),
            out_shardings=self.shardings,
            compiler_options={"xla_backend_optimization_level": 0} if on_cpu else {},
        )
        return self.place(arrays.flatten(init(np.uint32(self.task.config.seed))) | given)

    def place(self, table: Mapping[str, jax.Array | np.ndarray]) -> State:
        return self.task.devices.place(arrays.unflatten(self.shardings, table), self.shardings)

    def finalize(self, state: State) -> State:
        """The state as it is saved and shown."""
        name = self.task.inference_player
        return state | {name: self._finalize(state[name])} if self._finalize else state

    def _trace_anew(self, update: Update) -> jax.stages.Traced:
        def apply(
            state: State, batch: Batch, seeds: jax.Array, rates: Rates
        ) -> tuple[State, Metrics]:
            key = functools.reduce(jax.random.fold_in, seeds[1:], jax.random.key(seeds[0]))
            extras: dict[str, Any] = {"rates": rates} if update.takes_rates else {}
            extras |= {"step": seeds[2].astype(np.int32)} if update.takes_step else {}
            return update.apply(state, batch, key, **extras)

        apply.__name__ = update.name.replace(" ", "_")  # As profiles show it.
        task, replicated = self.task, self.task.devices.replicated
        jitted = jax.jit(
            apply,
            in_shardings=(self.shardings, task.devices.batch_sharding, replicated, replicated),
            out_shardings=(self.shardings, replicated),
            donate_argnums=0,
        )
        seeds = jax.ShapeDtypeStruct((4,), np.uint32)
        return jitted.trace(task.state_shapes, task.batch_shapes(), seeds, self.rates)


def must_compile_in_order() -> bool:
    """In JAX 0.12, CPU hosts hang in a collective unless they compiled their programs in one order.

    So they can neither compile side by side, nor take some programs from a cache.
    """
    return jax.process_count() > 1 and jax.default_backend() == "cpu"


def enable_compilation_cache(workdir: epath.Path | None = None) -> None:
    """Turns JAX's persistent cache on, unless the user has. Call it before the first `jit`."""
    if must_compile_in_order():
        jax.config.update("jax_enable_compilation_cache", False)
    elif jax.config.values["jax_compilation_cache_dir"] is None:
        # A preempted slice takes its disks with it, so a pod keeps its programs in the bucket.
        if workdir and files.is_remote(workdir) and jax.default_backend() == "tpu":
            folder = str(workdir / "compiled")
        else:
            folder = str(files.cache_folder("compiled"))
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@contextlib.contextmanager
def compilation_cache(workdir: epath.Path | None = None) -> Iterator[None]:
    """Like `enable_compilation_cache`, but leaves JAX's config as it found it."""
    before = {name: jax.config.values[name] for name in _CACHE_OPTIONS}
    enable_compilation_cache(workdir)
    reset_cache()  # JAX reads these options only once.
    try:
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)
        reset_cache()


def _state_shardings(task: Task) -> State:
    devices = task.devices

    def spread(array: jax.ShapeDtypeStruct) -> NamedSharding:
        axes = [axis for axis, side in enumerate(array.shape) if side % devices.count == 0]
        if not task.config.shard_optimizer or not axes or array.size < _LEAST_SHARDED_SIZE:
            return devices.replicated
        return NamedSharding(devices.mesh, PartitionSpec(*[None] * axes[0], "data"))

    return {
        name: jax.tree.map(lambda _: devices.replicated, player).replace(
            optimizer_state=jax.tree.map(spread, player.optimizer_state)
        )
        for name, player in task.state_shapes.items()
    }


def check_batch_size(task: Task, devices: int) -> None:
    size, parts = task.config.batch_size, task.batch_parts
    unit = devices * parts
    if size % unit:
        nearest = sorted({max(size // unit, 1) * unit, math.ceil(size / unit) * unit})
        accumulating = f" times config.accumulate of {parts}" if parts > 1 else ""
        raise UserError(
            f"config.batch_size is {size}, which does not divide by {devices} devices"
            f"{accumulating}. Use {' or '.join(map(str, nearest))}."
        )


def batch_bytes(task: Task) -> int:
    batch = jax.tree.leaves(task.batch_shapes())
    return sum(math.prod(array.shape) * array.dtype.itemsize for array in batch)


def check_sizes(task: Task) -> None:
    """Checks the limits on a task's input and model from shapes alone, with nothing allocated."""
    settings = loading.flatten(task.config)
    reads = sum(update.reads_batch for update in task.schedule())
    keys = [key for key in task.input_keys if settings.get(key)]
    limits.check_bytes(reads * batch_bytes(task), "The input of one step", keys)
    for name, player in task.state_shapes.items():
        count = sum(math.prod(array.shape) for array in jax.tree.leaves(player.params))
        if count > limits.MAX_PARAMETERS:
            sizes = [
                f"config.{key} ({settings[key]})"
                for key in limits.maxima(task.config.task)
                if key.startswith("model.") and settings.get(key)
            ]
            raise UserError(
                f"The {name} would have {count:,} parameters, but the limit is "
                f"{limits.MAX_PARAMETERS:,}. Lower {' or '.join(sizes) or 'its sizes'}."
            )
