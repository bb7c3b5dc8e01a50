"""Compiling the trainer's own updates with the TPU compiler, for a slice that is not there."""

import copy
import dataclasses
import importlib.util
import logging
import os

import jax
from jax.experimental import topologies
from ml_collections import ConfigDict

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.io import inputs, outputs
from jaxgan.planning import hlo
from jaxgan.registry import TASKS
from jaxgan.tasks.base import Update
from jaxgan.training.cluster.chips import Slice
from jaxgan.training.program import Program, batch_bytes, check_sizes
from jaxgan.training.workdir.manifest import inherit_sizes

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Plan:
    tpu: str
    devices: int
    hosts: int
    batch_per_device: int
    precision: str
    flops_per_step: float  # Over all devices.
    estimated_min_seconds_per_step: float
    examples_per_second: float  # What the input must deliver at that speed.
    examples_per_second_per_host: float
    input_bytes_per_second_per_host: float  # As the devices get them, and as a pack holds images.
    hbm_limit_bytes: int
    hbm_bytes_per_device: int | None = None
    fits: bool = False
    advice: str = ""
    collectives: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    estimated_cycles_per_step: float | None = None


def make_plan(config: ConfigDict, tpu: Slice, hlo_folder: str | None = None) -> Plan:
    if hlo_folder:
        outputs.check_place(hlo_folder, inputs.of_config(config))
    inherit_sizes(config := copy.deepcopy(config))
    program = program_for(config, tpu)
    devices = program.task.devices
    hlo_files = {update: f"{hlo_folder}/{update.name}.txt" for update in program.traced}
    for path in hlo_files.values() if hlo_folder else ():
        outputs.check_file(path, inputs.of_config(config))
    seconds = program.flops_per_step / (tpu.chip.flops_per_device * devices.count)
    batches_per_second = program.batches_per_step / seconds
    plan = Plan(
        tpu=tpu.name,
        devices=devices.count,
        hosts=tpu.hosts,
        batch_per_device=config.batch_size // devices.count,
        precision=program.task.dtype.name,
        flops_per_step=program.flops_per_step,
        estimated_min_seconds_per_step=seconds,
        examples_per_second=batches_per_second * config.batch_size,
        examples_per_second_per_host=batches_per_second * config.batch_size / tpu.hosts,
        input_bytes_per_second_per_host=batches_per_second * batch_bytes(program.task) / tpu.hosts,
        hbm_limit_bytes=tpu.chip.bytes_per_device,
    )
    _log.info("Compiling for %s. A full-size model takes minutes.", tpu.name)
    try:
        compiled = program.compile()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        plan.hbm_bytes_per_device = hlo.memory_shortfall(str(error))
    else:
        plan.hbm_bytes_per_device = _memory(list(compiled.values()))
        plan.fits = plan.hbm_bytes_per_device <= plan.hbm_limit_bytes
        texts = {update: each.as_text() or "" for update, each in compiled.items()}
        plan.collectives = _collectives(program, texts)
        cycles = {update: hlo.estimated_cycles(text) for update, text in texts.items()}
        plan.estimated_cycles_per_step = program.mean_per_step(cycles.__getitem__)
        for update, text in texts.items() if hlo_folder else ():
            outputs.write_file(hlo_files[update], text.encode())
    plan.advice = "" if plan.fits else _advice(config, tpu, plan)
    return plan


def program_for(config: ConfigDict, tpu: Slice) -> Program:
    task = TASKS[config.task]
    facts = task.assumed_facts(config)
    check_sizes(task(config, facts, Devices.of(jax.local_devices(backend="cpu")[:1])))
    return Program(task(config, facts, _absent_devices(tpu)))


def _absent_devices(tpu: Slice) -> Devices:
    if not importlib.util.find_spec("libtpu"):
        raise UserError(
            "Planning needs the TPU compiler, which runs on x86 Linux. Install jaxgan with its "
            "`tpu` extra: pip install '.[tpu]'."
        )
    # Without these, libtpu asks a metadata server what machine it is on.
    os.environ.update(TPU_SKIP_MDS_QUERY="1", TPU_WORKER_HOSTNAMES="localhost")
    os.environ.setdefault("TPU_ACCELERATOR_TYPE", "v5litepod-4")
    os.environ.setdefault("ALLOW_MULTIPLE_LIBTPU_LOAD", "1")  # It opens no chip.
    os.environ.setdefault("TPU_LOG_DIR", "disabled")
    # On v4 and v5p a real slice shows a chip's two cores as one device.
    options: dict = {"chip_config_name": "megacore"} if tpu.generation in ("v4", "v5p") else {}
    if tpu.chips == 1:
        options["chips_per_host_bounds"] = (1, 1, 1)
    name = f"{tpu.generation}:{'x'.join(map(str, tpu.shape))}"
    return Devices.of(topologies.get_topology_desc(name, "tpu", **options).devices)


def _memory(programs: list[jax.stages.Compiled]) -> int:
    """The peak bytes on one device: all programs stay loaded, and one runs at a time."""
    analyses = [each for program in programs if (each := program.memory_analysis())]
    return sum(each.generated_code_size_in_bytes for each in analyses) + max(
        each.argument_size_in_bytes
        + each.output_size_in_bytes
        - each.alias_size_in_bytes
        + each.temp_size_in_bytes
        for each in analyses
    )


def _collectives(program: Program, texts: dict[Update, str]) -> dict[str, dict[str, float]]:
    found = {update: hlo.collectives(text) for update, text in texts.items()}

    def totals(kind: str) -> dict[str, float]:
        return {
            "count": program.mean_per_step(lambda update: len(found[update].get(kind, []))),
            "bytes": program.mean_per_step(lambda update: sum(found[update].get(kind, []))),
        }

    return {kind: totals(kind) for kind in sorted(set().union(*found.values()))}


def _advice(config: ConfigDict, tpu: Slice, plan: Plan) -> str:
    excess = (plan.hbm_bytes_per_device or 0) / plan.hbm_limit_bytes
    factor = 1 << max(int(excess).bit_length(), 1)
    options = []
    if config.get("remat") is False:
        options.append("--config.remat=true")
    if plan.batch_per_device % (factor * config.get("accumulate", 1)) == 0:
        if "accumulate" in config:
            options.append(f"--config.accumulate={factor * config.accumulate}")
        options.append(f"--config.batch_size={config.batch_size // factor}")
        larger = Slice(tpu.generation, tpu.chips * factor)
        options += [f"--tpu={larger.name}"] * (larger in Slice.all_of(tpu.generation))
    if plan.precision == "float32":
        options.append("--config.precision=bfloat16")
    return f"Try {', '.join([*options, 'a smaller batch or model'])}, or chips with more memory."
