"""A task's updates, compiled for its devices. This is the one place where training is jitted."""

import collections
import concurrent.futures
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from jaxgan.display.progress import wait_with_bar
from jaxgan.errors import UserError
from jaxgan.flops import count_flops
from jaxgan.io import files
from jaxgan.settings import limits, loading
from jaxgan.tasks.base import Batch, Metrics, State, Task
from jaxgan.tasks.modules import keeping_rows_apart
from jaxgan.training.dispatch import Dispatch, calls_of
from jaxgan.training.periods import Periods
from jaxgan.training.workdir import arrays

_LONGEST_CYCLE = 10_000  # The steps over which lazy updates are counted.
_CACHE_OPTIONS = (
    "jax_enable_compilation_cache",
    "jax_compilation_cache_dir",
    "jax_persistent_cache_min_compile_time_secs",
)


class Program:
    """A task's compiled updates. It needs only shapes, so its devices need not be there."""

    def __init__(self, task: Task, joined: bool | None = None) -> None:
        """If `joined`, a step is one program. A CPU gains nothing by that, and compiles longer."""
        check_batch_size(task, task.devices.count)
        self.task = task
        self.schedule = task.schedule()
        for update in self.schedule:  # Every step reads as many batches, so a resume finds its own.
            other_reads = getattr(update.otherwise, "reads_batch", False)
            if update.every > 1 and update.reads_batch != other_reads:
                raise UserError(
                    "An Update that skips steps (`every`) must have `reads_batch=False`, or an "
                    "`otherwise` with the same `reads_batch`."
                )
        if not self.batches_per_step:
            raise UserError("A task's schedule needs an Update that reads a batch.")
        self.shardings = task.state_shardings
        self.rates = {name: np.float32(rate) for name, rate in task.rates().items()}
        self._joined = task.devices.platform != "cpu" if joined is None else joined
        self.cycle = math.lcm(*(update.every for update in self.schedule))
        self._trace = functools.cache(self._trace_anew)
        self._jobs: list[concurrent.futures.Future] = []
        self._compiled: dict[Dispatch, jax.stages.Compiled] = {}
        self._finalize: Any = None  # Jitted here, and replaced by `compile` with its compiled form.
        if finalize := task.finalizer():
            sharding = self.shardings[task.inference_player]
            self._finalize = jax.jit(finalize, in_shardings=(sharding,), out_shardings=sharding)

    @property
    def batches_per_step(self) -> int:
        return sum(update.reads_batch for update in self.schedule)

    @property
    def stages(self) -> dict[int, float]:
        """The last step of each stage of the run, and that stage's share of the steps."""
        last = self.task.config.steps
        ends = {
            0,
            last,
            *(min(n, last) for each in self.schedule for n in (each.after, each.until)),
        }
        return {int(b): (b - a) / last for a, b in itertools.pairwise(sorted(ends))}

    @functools.cached_property
    def shares(self) -> dict[Dispatch, float]:
        """How often each program runs in a step, on average. The most usual come first."""
        count = min(self.cycle, _LONGEST_CYCLE)
        # Two steps have the same updates if they have the same divisor in common with the cycle.
        kinds = collections.Counter(math.gcd(done, self.cycle) for done in range(count))
        shares: dict[Dispatch, float] = collections.defaultdict(float)
        for end, share in self.stages.items():
            for divisor, steps in kinds.most_common():
                for call in calls_of(self.schedule, 1 + divisor, self._joined, stage=end):
                    shares[call.dispatch] += share * steps / count
        return dict(shares)

    def mean_per_step(self, cost: Callable[[Dispatch], float]) -> float:
        """The sum of `cost` over a step, in which a lazy update has its share."""
        return sum(share * cost(dispatch) for dispatch, share in self.shares.items())

    @functools.cached_property
    def flops_per_step(self) -> float:
        platform = self.task.devices.platform
        return self.mean_per_step(lambda each: count_flops(self._trace(each).jaxpr.jaxpr, platform))

    @property
    def traced(self) -> dict[Dispatch, jax.stages.Traced]:
        return {dispatch: self._trace(dispatch) for dispatch in self.shares}

    @property
    def evaluation_share(self) -> float:
        """The FLOPs of all the run's evaluations, over those of its steps."""
        task = self.task
        evaluating = len(Periods.of(task).evaluate) * task.evaluation_flops()
        return evaluating / max(task.config.steps * self.flops_per_step, 1)

    def start_compiling(self, pool: concurrent.futures.Executor, options: Any = None) -> None:
        """Each program compiles while the next is being traced. `options` are the compiler's."""
        lowered = (self._trace(dispatch).lower() for dispatch in self.shares)
        self._jobs = self._jobs or [pool.submit(each.compile, options) for each in lowered]

    def compile(self, *, finalizer: bool = False) -> dict[Dispatch, jax.stages.Compiled]:
        """Compiles the updates, once. `finalizer` adds the task's, so that no save waits for it."""
        if self._compiled:
            return self._compiled
        pool = concurrent.futures.ThreadPoolExecutor(1 if must_compile_in_order() else None)
        self.start_compiling(pool)
        jobs = list(self._jobs)
        if finalizer and self._finalize:
            shapes = self.task.state_shapes[self.task.inference_player]
            jobs.append(pool.submit(self._finalize.lower(shapes).compile))
        pool.shutdown(wait=False)  # A signal need not wait for the compiler.
        wait_with_bar("Compiling", jobs, "programs")
        compiled = [job.result() for job in jobs]
        if finalizer and self._finalize:
            self._finalize = compiled.pop()
        self._compiled = dict(zip(self.shares, compiled, strict=True))
        return self._compiled

    @property
    def temporary_bytes(self) -> int:
        """The most that any program needs on a device, beside its inputs and results."""
        analyses = (each.memory_analysis() for each in self.compile().values())
        return max(each.temp_size_in_bytes if each else 0 for each in analyses)

    @property
    def peak_bytes(self) -> int:
        """On one device, where all the programs stay loaded and one runs at a time."""
        analyses = [each for p in self.compile().values() if (each := p.memory_analysis())]
        return sum(each.generated_code_size_in_bytes for each in analyses) + max(
            each.argument_size_in_bytes
            + each.output_size_in_bytes
            - each.alias_size_in_bytes
            + each.temp_size_in_bytes
            for each in analyses
        )

    def step(
        self, state: State, batches: Sequence[Batch], step: int, rollbacks: int = 0
    ) -> tuple[State, Metrics]:
        """Runs the updates that are due at `step`, and donates `state`."""
        seeds, compiled = (
            np.array([self.task.config.seed, rollbacks, step], np.uint32),
            self.compile(),
        )
        metrics: Metrics = {}
        for dispatch, positions, read in calls_of(self.schedule, step, self._joined):
            if dispatch not in compiled:  # Two very lazy updates have met for the first time.
                compiled[dispatch] = self._trace(dispatch).lower().compile()
            inputs = tuple(batches[read]), seeds, np.array(positions, np.uint32), self.rates
            state, found = compiled[dispatch](state, *inputs)
            metrics |= found
        return state, metrics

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

    def _trace_anew(self, dispatch: Dispatch) -> jax.stages.Traced:
        task, devices = self.task, self.task.devices

        def apply(*inputs: Any) -> tuple[State, Metrics]:
            rows = keeping_rows_apart(devices) if task.config.shard_parameters else None
            with devices.ambient(), rows or contextlib.nullcontext():
                return dispatch.apply(*inputs)

        apply.__name__ = "_".join(dispatch.name.replace(",", "").split())  # As profiles show it.
        jitted = jax.jit(
            apply,
            in_shardings=(self.shardings, devices.batch_sharding, *[devices.replicated] * 3),
            out_shardings=(self.shardings, devices.replicated),
            donate_argnums=0,
            keep_unused=True,  # Or arrays are donated to others' results, and must be copied.
        )
        counters = (jax.ShapeDtypeStruct((n,), np.uint32) for n in (3, len(dispatch.entries)))
        batches = (task.batch_shapes(),) * dispatch.batch_count
        return jitted.trace(task.state_shapes, batches, *counters, self.rates)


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
