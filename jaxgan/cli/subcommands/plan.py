"""Compile a job for a TPU slice without one: whether it fits, and what it will need."""

import argparse
import json
import sys
from typing import TYPE_CHECKING

from ml_collections import ConfigDict

from jaxgan.cli.flags import config_flags, host_flags
from jaxgan.settings import images, loading

if TYPE_CHECKING:
    from jaxgan.planning.planner import Plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, metavar="FILE.py[:VARIANT]")
    parser.add_argument("--tpu", required=True, metavar="SLICE", help="such as v5e-32 or v3-8")
    parser.add_argument("--json", action="store_true", help="print the plan as JSON")
    parser.add_argument("--hlo", metavar="DIR", help="write the compiled programs here, as text")
    config_flags.accept_overrides(parser)


def run(args: argparse.Namespace) -> None:
    config = loading.load_config(args.config, args.overrides)
    host_flags.stay_on_cpu()
    from jaxgan.api.training import plan
    from jaxgan.planning.planner import Plan
    from jaxgan.training.workdir.manifest import inherit_sizes

    found = plan(config, args.tpu, hlo=args.hlo)
    inherit_sizes(config)
    print(json.dumps(found) if args.json else _describe(Plan(**found), config))
    if not found["fits"]:
        sys.exit(1)


def _describe(plan: "Plan", config: ConfigDict) -> str:
    steps, needed = config.steps, plan.hbm_bytes_per_device
    used = "more than that" if needed is None else _size(needed)
    hours = plan.estimated_min_seconds_per_step * steps / 3600
    rows = {
        "Slice": f"{plan.tpu}: {plan.devices} devices on {plan.hosts} host{'s' * (plan.hosts > 1)}",
        "Batch": f"{plan.batch_per_device} per device, in {plan.precision}",
        "Fits": "yes" if plan.fits else f"NO. {plan.advice}",
        "HBM per device": f"it has {_size(plan.hbm_limit_bytes)} and needs {used}",
        "Work per step": f"{plan.flops_per_step / 1e12:,.4g} TFLOP over all devices",
        **{
            kind: f"{each['count']:g} a step, of {_size(each['bytes'])} on each device"
            for kind, each in plan.collectives.items()
        },
        "Time (estimate)": f"at least {plan.estimated_min_seconds_per_step * 1e3:,.3g} ms a step, "
        f"{hours:,.3g} hours for {steps:,} steps, at peak rate; expect several times that",
        "Input needed": f"up to {plan.examples_per_second:,.0f} examples a second",
        "From each host": f"up to {plan.examples_per_second_per_host:,.0f} examples a second, "
        f"which are {plan.input_bytes_per_second_per_host / 1e6:,.3g} MB once decoded or packed",
    }
    if "image_height" in config.get("data", {}):
        flags = " ".join(f"--{key} {value}" for key, value in images.fitting(config.data).items())
        rows["To try a host"] = f"jaxgan inspect SOURCE --speed {flags}"
    return "\n".join(f"{name:20}{text}" for name, text in rows.items())


def _size(count: float) -> str:
    return f"{count / 2**30:.2f} GiB" if count >= 2**29 else f"{count / 2**20:.3g} MiB"
