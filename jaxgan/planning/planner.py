"""What a job needs on a slice that is not there: from its shapes, and from the chips' compiler."""

import concurrent.futures
import copy
import dataclasses
import logging
import math

import jax
from ml_collections import ConfigDict

from jaxgan.errors import UserError
from jaxgan.io import inputs, outputs
from jaxgan.planning import compilers, hlo
from jaxgan.registry import TASKS
from jaxgan.training.cluster.chips import Slice
from jaxgan.training.dispatch import Dispatch
from jaxgan.training.program import Program, batch_bytes, check_batch_size, check_sizes
from jaxgan.training.workdir.manifest import inherit_sizes

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Plan:
    tpu: str | None
    gpu: str | None
    devices: int
    hosts: int
    batch_per_device: int
    precision: str
    parameters: dict[str, int]  # Of each network that is trained.
    flops_per_step: float  # Over all devices.
    estimated_min_seconds_per_step: float
    estimated_min_hours: float  # Of the whole run, with its evaluations.
    estimated_min_cost: float | None
    examples_per_second: float  # What the input must deliver at that speed.
    examples_per_second_per_host: float
    input_bytes_per_second_per_host: float  # As the devices get them, and as a pack holds images.
    hbm_limit_bytes: int
    # The rest needs the compiler.
    hbm_bytes_per_device: int | None = None
    fits: bool | None = None
    advice: str = ""
    collectives: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    estimated_cycles_per_step: float | None = None
    kernels_per_step: float | None = None
    estimated_traffic_bytes_per_step: float | None = None


def make_plan(
    config: ConfigDict, target: Slice, hlo_folder: str | None = None, price_per_hour: float = 0
) -> Plan:
    if hlo_folder:
        outputs.check_place(hlo_folder, inputs.of_config(config))
    inherit_sizes(config := copy.deepcopy(config))
    task = TASKS[config.task](
        config, TASKS[config.task].assumed_facts(config), compilers.StandIn.for_slice(target)
    )
    check_sizes(task)
    check_batch_size(task, target.devices)
    try:
        task.check_devices(target.devices)
    except UserError as error:
        _log.warning("%s", error)
    if not compilers.is_installed(target.platform):
        advice = missing_compiler(target)
        if hlo_folder:
            raise UserError(advice)
        return dataclasses.replace(
            _from_shapes(Program(task), target, price_per_hour), advice=advice
        )
    program = Program(type(task)(config, task.facts, compilers.absent_devices(target)))
    plan = _from_shapes(program, target, price_per_hour)
    _add_compilers_account(plan, program, target, hlo_folder)
    plan.advice = "" if plan.fits else _advice(config, target, plan)
    return plan


def missing_compiler(target: Slice) -> str:
    return (
        f"That needs the {target.platform.upper()} compiler, which runs on x86 Linux. Install it "
        f"with jaxgan's extra: pip install '.[{compilers.EXTRAS[target.platform]}]'."
    )


def _from_shapes(program: Program, target: Slice, price_per_hour: float) -> Plan:
    task, batch = program.task, program.task.config.batch_size
    seconds = max(program.flops_per_step, 1) / (target.chip.flops_per_device * target.devices)
    hours = task.config.steps * seconds * (1 + program.evaluation_share) / 3600
    batches_per_second = program.batches_per_step / seconds
    return Plan(
        tpu=target.name if target.platform == "tpu" else None,
        gpu=target.name if target.platform == "gpu" else None,
        devices=target.devices,
        hosts=target.hosts,
        batch_per_device=batch // target.devices,
        precision=task.dtype.name,
        parameters={
            name: sum(math.prod(array.shape) for array in jax.tree.leaves(player.params))
            for name, player in task.state_shapes.items()
            if player.optimizer_state
        },
        flops_per_step=program.flops_per_step,
        estimated_min_seconds_per_step=seconds,
        estimated_min_hours=hours,
        estimated_min_cost=hours * price_per_hour if price_per_hour else None,
        examples_per_second=batches_per_second * batch,
        examples_per_second_per_host=batches_per_second * batch / target.hosts,
        input_bytes_per_second_per_host=batches_per_second * batch_bytes(task) / target.hosts,
        hbm_limit_bytes=target.chip.bytes_per_device,
    )


def _add_compilers_account(plan: Plan, program: Program, target: Slice, folder: str | None) -> None:
    files = {each: f"{folder}/{each.name}.txt" for each in program.shares if folder}
    for path in files.values():
        outputs.check_file(path, inputs.of_config(program.task.config))
    _log.info("Compiling for %s. A full-size model takes minutes.", target.name)
    pool = concurrent.futures.ThreadPoolExecutor()
    program.start_compiling(pool, compilers.GPU_OPTIONS if plan.gpu else None)
    pool.shutdown(wait=False)
    try:
        compiled = program.compile()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        plan.fits, plan.hbm_bytes_per_device = False, hlo.memory_shortfall(str(error))
        return
    plan.hbm_bytes_per_device = program.peak_bytes
    plan.fits = plan.hbm_bytes_per_device <= plan.hbm_limit_bytes
    texts = {dispatch: each.as_text() or "" for dispatch, each in compiled.items()}
    plan.collectives = _collectives(program, texts)
    mean = program.mean_per_step
    if plan.gpu:
        kernels = {dispatch: hlo.kernels(text) for dispatch, text in texts.items()}
        plan.kernels_per_step = mean(lambda each: len(kernels[each]))
        plan.estimated_traffic_bytes_per_step = mean(lambda each: sum(kernels[each]))
    else:
        plan.estimated_cycles_per_step = mean(lambda each: hlo.estimated_cycles(texts[each]))
    for dispatch, path in files.items():
        outputs.write_file(path, texts[dispatch].encode())


def _collectives(program: Program, texts: dict[Dispatch, str]) -> dict[str, dict[str, float]]:
    found = {each: hlo.collectives(text) for each, text in texts.items()}

    def totals(kind: str) -> dict[str, float]:
        return {
            "count": program.mean_per_step(lambda each: len(found[each].get(kind, []))),
            "bytes": program.mean_per_step(lambda each: sum(found[each].get(kind, []))),
        }

    return {kind: totals(kind) for kind in sorted(set().union(*found.values()))}


def _advice(config: ConfigDict, target: Slice, plan: Plan) -> str:
    excess = (plan.hbm_bytes_per_device or 0) / plan.hbm_limit_bytes
    factor = 1 << max(int(excess).bit_length(), 1)
    options = []
    if config.get("remat") is False:
        options.append("--config.remat=true")
    if plan.batch_per_device % (factor * config.get("accumulate", 1)) == 0:
        if "accumulate" in config:
            options.append(f"--config.accumulate={factor * config.accumulate}")
        options.append(f"--config.batch_size={config.batch_size // factor}")
        larger = Slice(target.generation, target.chips * factor)
        if larger in Slice.all_of(target.generation):
            options.append(f"--{target.platform}={larger.name}")
    # Each parameter has a value, a gradient and two moments, all in float32.
    is_large = 16 * sum(plan.parameters.values()) > plan.hbm_limit_bytes / 4
    if is_large and plan.devices > 1 and not config.shard_parameters:
        options.insert(0, "--config.shard_parameters=true")
    if plan.precision == "float32":
        options.append("--config.precision=bfloat16")
    return f"Try {', '.join([*options, 'a smaller batch or model'])}, or chips with more memory."
