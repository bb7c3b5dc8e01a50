"""Times the trainer's compiled steps on one device, and prints a line of JSON for each."""

import argparse
import concurrent.futures
import json
import math
import statistics
from typing import Any

import jax
import numpy as np

import jaxgan
from benchmarks.step_sizes import MODELS, settings_of
from jaxgan.devices import Devices
from jaxgan.models.conv import folding
from jaxgan.registry import TASKS
from jaxgan.selftest import timing
from jaxgan.tasks.base import Batch, State
from jaxgan.training.program import Program, enable_compilation_cache


def build(model: str, form: str, small: bool, devices: Devices) -> Program:
    settings = settings_of(model, small) | {"data.source": "unused"}
    if model == "lstm":
        config = jaxgan.load_config("char_lstm.py", settings)
    else:
        config = jaxgan.load_config(f"{model}.py", settings | {"folding": form})
    task = TASKS[config.task]
    return Program(task(config, task.assumed_facts(config), devices))


def random_batch(program: Program) -> Batch:
    task, rng = program.task, np.random.default_rng(0)
    kinds = len(task.facts.get("vocabulary") or task.facts["class_names"]) or 1
    return task.devices.scatter(
        {
            name: rng.integers(256 if name == "image" else kinds, size=x.shape, dtype=x.dtype)
            for name, x in task.batch_shapes().items()
        }
    )


def seconds_per_step(program: Program, state: State) -> float:
    """The median over whole cycles, so that each lazy penalty has its share."""
    length = math.lcm(*(update.every for update in program.schedule))
    batch = random_batch(program)

    def cycle(state: State) -> tuple[State, None]:
        for step in range(1, length + 1):
            for position, update in program.updates_of(step):
                state, _ = program.update(update, state, batch, 0, step, position)
        return state, None

    return statistics.median(timing.time_interleaved({"": cycle}, state)[""]) / length


def memory(program: Program) -> int:
    """The compiler's account of the largest update: its inputs, results and temporaries."""
    analyses = [each.memory_analysis() for each in program.compile().values()]
    return max(
        each.argument_size_in_bytes
        + (each.output_size_in_bytes - each.alias_size_in_bytes)
        + each.temp_size_in_bytes
        for each in analyses
    )


def measure(program: Program, peak: timing.Peak) -> dict[str, Any]:
    seconds = seconds_per_step(program, program.initial_state({}))
    return {
        "rate": program.task.config.batch_size / seconds,
        "share_of_peak": program.flops_per_step / seconds / peak.flops_per_device,
        "bytes": memory(program),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, required=True)
    parser.add_argument("--forms", nargs="+", required=True)
    parser.add_argument("--except_form", default="")
    parser.add_argument("--small", action="store_true")
    args = parser.parse_args()

    enable_compilation_cache()
    devices = Devices.of(jax.devices()[:1])
    default, dtype = folding.best_form(devices.kind), devices.compute_dtype("auto")
    left_out, *forms = (
        default if each == "default" else each for each in [args.except_form, *args.forms]
    )
    programs = {
        (model, form): build(model, form, args.small, devices)
        for model in args.models
        for form in (["hoisted"] if model == "lstm" else forms)
        if form != left_out
    }
    # A GPU's compiler tries kernels on the device, so no clock starts until all have finished.
    with concurrent.futures.ThreadPoolExecutor() as pool:
        jobs = {case: pool.submit(program.compile) for case, program in programs.items()}
    peak = timing.find_peak(devices, dtype)
    device = (
        f"JAX {jax.__version__} on {devices.kind} in {dtype.name}, with a {peak.source} peak of "
        f"{peak.flops_per_device / 1e12:.3g} TFLOP/s."
    )
    for (model, form), program in programs.items():
        row = {"model": model, "form": form, "is_default": form == default, "device": device}
        try:
            jobs[model, form].result()
            row |= measure(program, peak)
        except jax.errors.JaxRuntimeError as error:  # Most likely, it does not fit.
            row["problem"] = str(error).splitlines()[0][:100]
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
