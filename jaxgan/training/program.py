"""A task's updates, compiled for its devices. This is the one place where training is jitted."""

import concurrent.futures
import functools
import math
from collections.abc import Callable, Mapping

import jax
import numpy as np
from etils import epath
from jax.sharding import NamedSharding, PartitionSpec

from jaxgan import files
from jaxgan.errors import UserError
from jaxgan.progress import wait_with_bar
from jaxgan.tasks.base import Batch, Metrics, State, Task, Update
from jaxgan.training import arrays
from jaxgan.training.flops import count_flops

# Smaller arrays are not worth a collective of their own.
_LEAST_SHARDED_SIZE = 2**20


class Program:
    """Building one needs only shapes, so it works for devices that are not there."""

    def __init__(self, task: Task) -> None:
        _check_batch_size(task)
        self.task = task
        self.schedule = task.schedule()
        self.shardings = _state_shardings(task)
        variants = [each for update in self.schedule for each in (update, update.lazy) if each]
        self._updates = list(dict.fromkeys(variants))
        settle = task.settling()
        self._settle = settle and jax.jit(settle, out_shardings=task.devices.replicated)

    @property
    def batches_per_step(self) -> int:
        return sum(update.reads_batch for update in self.schedule)

    def mean_per_step(self, cost: Callable[[Update], float]) -> float:
        """The sum of `cost` over a step, in which a lazy update has its share."""
        return sum(
            cost(update) + (cost(update.lazy) - cost(update)) / update.lazy_every
            if update.lazy
            else cost(update)
            for update in self.schedule
        )

    @functools.cached_property
    def flops_per_step(self) -> float:
        return self.mean_per_step(lambda update: count_flops(self.traced[update].jaxpr.jaxpr))

    @functools.cached_property
    def traced(self) -> dict[Update, jax.stages.Traced]:
        return {update: self._trace(update) for update in self._updates}

    def compile(self) -> dict[Update, jax.stages.Compiled]:
        """Only the first call does the work."""
        return self._compiled

    @functools.cached_property
    def _compiled(self) -> dict[Update, jax.stages.Compiled]:
        with concurrent.futures.ThreadPoolExecutor() as pool:
            jobs = {name: pool.submit(each.lower().compile) for name, each in self.traced.items()}
            wait_with_bar("Compiling", list(jobs.values()), "updates")
        return {update: job.result() for update, job in jobs.items()}

    @property
    def temporary_bytes(self) -> int:
        """The most that any update needs on a device, beside its inputs and results."""
        analyses = (each.memory_analysis() for each in self._compiled.values())
        return max(each.temp_size_in_bytes if each else 0 for each in analyses)

    def update(
        self, update: Update, state: State, batch: Batch, *counters: int
    ) -> tuple[State, Metrics]:
        """Consumes `state`. All randomness follows from the seed and three counters."""
        seeds = np.array([self.task.config.seed, *counters], np.uint32)
        return self._compiled[update](state, batch, seeds)

    def initial_state(self, given: arrays.Table) -> State:
        """With the arrays in `given` in place of their initial values."""
        # It runs once, and for a CPU its hundreds of small kernels take long to optimise.
        hasty = {"xla_backend_optimization_level": 0} if self.task.devices.platform == "cpu" else {}
        init = jax.jit(
            lambda seed: self.task.init_state(jax.random.key(seed, impl="unsafe_rbg")),
            out_shardings=self.shardings,
            compiler_options=hasty,
        )
        return self.place(arrays.by_name(init(np.uint32(self.task.config.seed))) | given)

    def place(self, table: Mapping[str, jax.Array | np.ndarray]) -> State:
        return self.task.devices.place(arrays.fill(self.shardings, table), self.shardings)

    def settle(self, state: State) -> State:
        """The state as it is saved and shown."""
        if not self._settle:
            return state
        return state | {self.task.served: self._settle(state[self.task.served])}

    def _trace(self, update: Update) -> jax.stages.Traced:
        def apply(state: State, batch: Batch, seeds: jax.Array) -> tuple[State, Metrics]:
            key = functools.reduce(jax.random.fold_in, seeds[1:], jax.random.key(seeds[0]))
            return update.apply(state, batch, key)

        apply.__name__ = update.name.replace(" ", "_")  # As profiles show it.
        task, devices = self.task, self.task.devices
        jitted = jax.jit(
            apply,
            in_shardings=(self.shardings, devices.by_rows, devices.replicated),
            out_shardings=(self.shardings, devices.replicated),
            donate_argnums=0,
        )
        seeds = jax.ShapeDtypeStruct((4,), np.uint32)
        return jitted.trace(task.state_shapes, task.batch_shapes(), seeds)


def keep_compilations(workdir: epath.Path | None = None) -> None:
    """Turns JAX's persistent cache on, unless the user has. Call it before the first `jit`."""
    if jax.process_count() > 1 and jax.default_backend() == "cpu":
        # In JAX 0.12, CPU hosts hang in the first all-reduce of a program from the cache.
        jax.config.update("jax_enable_compilation_cache", False)
    elif jax.config.values["jax_compilation_cache_dir"] is None:
        # A preempted slice takes its disks with it, so a pod keeps its programs in the bucket.
        if workdir and files.is_remote(workdir) and jax.default_backend() == "tpu":
            folder = str(workdir / "compiled")
        else:
            folder = str(files.cache_folder("compiled"))
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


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


def _check_batch_size(task: Task) -> None:
    size, parts = task.config.batch_size, task.batch_parts
    unit = task.devices.count * parts
    if size % unit:
        nearest = sorted({max(size // unit, 1) * unit, math.ceil(size / unit) * unit})
        accumulating = f" times config.accumulate of {parts}" if parts > 1 else ""
        raise UserError(
            f"config.batch_size is {size}, which does not divide by {task.devices.count} devices"
            f"{accumulating}. Use {' or '.join(map(str, nearest))}."
        )
