"""Plan a job for TPUs or GPUs without them: whether it fits, its least hours, and its cost."""

import argparse
import json
import sys
from typing import TYPE_CHECKING

from ml_collections import ConfigDict

from jaxgan.cli.flags import amounts, config_flags, host_flags
from jaxgan.settings import images, loading

if TYPE_CHECKING:
    from jaxgan.planning.planner import Plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, metavar="FILE.py[:VARIANT]")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--tpu", metavar="SLICE", help="such as v5e-32 or v3-8")
    target.add_argument("--gpu", metavar="KIND-N", help="a100, h100, h200 or b200, as in h100-8")
    amounts.add_price(parser, "to give the least cost of the run")
    parser.add_argument("--must_fit", action="store_true", help="also fail if no compiler can tell")
    parser.add_argument("--json", action="store_true", help="print the plan as JSON")
    parser.add_argument("--hlo", metavar="DIR", help="write the compiled programs here, as text")
    config_flags.accept_overrides(parser)


def run(args: argparse.Namespace) -> None:
    config = loading.load_config(args.config, args.overrides)
    host_flags.stay_on_cpu()
    from jaxgan.api.training import plan
    from jaxgan.planning.planner import Plan
    from jaxgan.training.workdir.manifest import inherit_sizes

    found = plan(config, args.tpu, gpu=args.gpu, hlo=args.hlo, price_per_hour=args.price_per_hour)
    inherit_sizes(config)
    print(json.dumps(found) if args.json else _describe(Plan(**found), config))
    if found["fits"] is False or (args.must_fit and not found["fits"]):
        sys.exit(1)


def _describe(plan: "Plan", config: ConfigDict) -> str:
    steps, needed = config.steps, plan.hbm_bytes_per_device
    used = "more than that" if needed is None else _size(needed)
    verdicts = {True: "yes", False: f"NO. {plan.advice}", None: f"not known. {plan.advice}"}
    hosts = f"{plan.hosts} host{'s' * (plan.hosts > 1)}"
    rows = {
        "Slice": f"{plan.tpu or plan.gpu}: {plan.devices} devices on {hosts}",
        "Batch": f"{plan.batch_per_device} per device, in {plan.precision}",
        "Parameters": ", ".join(f"{name} {count:,}" for name, count in plan.parameters.items()),
        "Fits": verdicts[plan.fits],
        "HBM per device": f"JAX has {_size(plan.hbm_limit_bytes)}"
        + f" and needs {used}" * (plan.fits is not None),
        "Work per step": f"{plan.flops_per_step / 1e12:,.4g} TFLOP over all devices",
        **{
            kind: f"{each['count']:g} a step, of {_size(each['bytes'])} on each device"
            for kind, each in plan.collectives.items()
        },
        "Kernels (estimate)": plan.kernels_per_step
        and f"{plan.kernels_per_step:,.0f} a step on each device, which move "
        f"{(plan.estimated_traffic_bytes_per_step or 0) / 1e9:,.3g} GB",
        "Time (estimate)": f"at least {plan.estimated_min_seconds_per_step * 1e3:,.3g} ms a step, "
        f"and {plan.estimated_min_hours:,.3g} hours for {steps:,} steps and their evaluations, at "
        "peak rate; expect several times that",
        "Cost (estimate)": plan.estimated_min_cost and f"at least {plan.estimated_min_cost:,.2f}",
        "Input needed": f"up to {plan.examples_per_second:,.0f} examples a second",
        "From each host": f"up to {plan.examples_per_second_per_host:,.0f} examples a second, "
        f"which are {plan.input_bytes_per_second_per_host / 1e6:,.3g} MB once decoded or packed",
    }
    if "image_height" in config.get("data", {}):
        flags = " ".join(f"--{key} {value}" for key, value in images.fitting(config.data).items())
        rows["To try a host"] = f"jaxgan inspect SOURCE --speed {flags}"
    return "\n".join(f"{name:20}{text}" for name, text in rows.items() if text)


def _size(count: float) -> str:
    return f"{count / 2**30:.2f} GiB" if count >= 2**29 else f"{count / 2**20:.3g} MiB"
