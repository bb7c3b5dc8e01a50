"""Check this machine's devices against known results, or with --config time a job on them."""

import argparse
import dataclasses
import json
import sys
from typing import TYPE_CHECKING

from jaxgan.cli.flags import amounts, config_flags, host_flags
from jaxgan.errors import UserError
from jaxgan.settings import loading

if TYPE_CHECKING:
    from jaxgan.selftest.job import JobTiming
    from jaxgan.selftest.run import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--config", metavar="FILE.py[:VARIANT]", help="time this job's steps, and give its hours"
    )
    either.add_argument(
        "--scratch",
        metavar="DIR",
        help="where to try a checkpoint, local or gs://; several hosts need one that they share",
    )
    amounts.add_price(parser, "with --config, to give the cost of the run")
    config_flags.accept_overrides(parser)
    host_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.config:
        _time_job(args)
        return
    if args.overrides or args.price_per_hour:
        raise UserError("--config.KEY and --price_per_hour are for a job. Name it with --config.")
    host_flags.join_hosts(args)
    from jaxgan.selftest.run import selftest
    from jaxgan.training.cluster import hosts

    report = selftest(args.scratch)
    if hosts.is_first():
        print(json.dumps(dataclasses.asdict(report)) if args.json else _describe(report))
    if not report.passed:
        sys.exit(1)


def _time_job(args: argparse.Namespace) -> None:
    config = loading.load_config(args.config, args.overrides)
    from jaxgan.training.cluster import allocator

    allocator.tune_for_cpu()  # As `train` does.
    host_flags.join_hosts(args)
    from jaxgan.devices import Devices
    from jaxgan.selftest.job import time_job
    from jaxgan.training.cluster import hosts

    found = time_job(config, Devices.of(), args.price_per_hour)
    if hosts.is_first():
        print(json.dumps(dataclasses.asdict(found)) if args.json else _describe_job(found))


def _describe_job(job: "JobTiming") -> str:
    low, high = (1e3 * seconds for seconds in job.seconds_range)
    rows = {
        "Devices": f"{job.device_count} x {job.device_kind}, in {job.precision}",
        "Step": f"{1e3 * job.seconds_per_step:,.1f} ms ({low:,.1f} to {high:,.1f}) for a batch of "
        f"{job.batch_size}, at {job.share_of_peak:.0%} of the {job.peak.source} peak",
        "Input needed": f"{job.examples_per_second:,.0f} examples a second",
        "Memory": f"{job.bytes_per_device / 2**30:.2f} GiB on each device, by the compiler's "
        "account",
        "Whole run": f"about {job.hours:,.3g} hours for {job.steps:,} steps and their evaluations"
        + (f", costing {job.cost:,.2f}" if job.cost else "")
        + ", if the input keeps up",
    }
    return "\n".join(f"{name:14}{text}" for name, text in rows.items())


def _describe(report: "Report") -> str:
    sections = (_machine(report), _checks(report), _speeds(report), _summary(report))
    return "\n\n".join("\n".join(line.rstrip() for line in lines) for lines in sections if lines)


def _machine(report: "Report") -> list[str]:
    hosts = f"{report.host_count} host{'s' * (report.host_count > 1)}"
    rows = {
        "Devices": f"{report.device_count} x {report.device_kind} on {hosts}",
        "System": report.system,
        "Versions": ", ".join(f"{name} {version}" for name, version in report.versions.items()),
        "Environment": " ".join(f"{name}={value!r}" for name, value in report.environment.items()),
    }
    return [f"{name:13}{text}" for name, text in rows.items() if text]


def _checks(report: "Report") -> list[str]:
    def number(value: float | None) -> str:
        return "-" if value is None else f"{value:.1e}" if value else "0"

    width = 2 + max(len(check.name) for check in report.checks)
    return [f"{'Check':{width}}{'Result':9}{'Error':9}{'Bound':9}Where or why"] + [
        f"{check.name:{width}}{check.status.replace('failed', 'FAILED'):9}"
        f"{number(check.error):9}{number(check.bound):9}{check.detail}"
        for check in report.checks
    ]


def _speeds(report: "Report") -> list[str]:
    if not report.timings:
        return []
    size, peak = report.timed_size, report.peak
    source = "as published" if peak.source == "published" else "measured on a matrix product"
    lines = [
        f"SAGAN at {size.image_size} px, width {size.width}, batch {size.batch_size}, "
        f"in {report.timed_dtype}{', simplified to compile quickly' * size.quick}.",
        f"A device's peak is {peak.flops_per_device / 1e12:,.4g} TFLOP/s, {source}.",
        f"{'Form':12}{'ms a step (range)':28}{'Images/s':>10}{'GFLOP a step':>14}{'Of peak':>9}",
    ]
    for timing in report.timings:
        low, high = (1e3 * seconds for seconds in timing.seconds_range)
        span = f"{1e3 * timing.seconds_per_step:,.1f} ({low:,.1f} to {high:,.1f})"
        lines.append(
            f"{timing.form:12}{span:28}{timing.images_per_second:10,.0f}"
            f"{timing.flops_per_step / 1e9:14,.1f}{timing.share_of_peak:9.0%}"
        )
    quickest, default = report.quickest_form, report.default_form
    usual = "It is the default here." if quickest == default else f"The default here is {default}."
    return [*lines, f"The quickest at this size is --config.folding={quickest}. {usual}"]


def _summary(report: "Report") -> list[str]:
    statuses = [check.status for check in report.checks]
    counts = ", ".join(f"{statuses.count(each)} {each}" for each in ("passed", "failed", "skipped"))
    outcome = "The self-test passed" if report.passed else "The self-test FAILED"
    return [f"{outcome} in {report.seconds:.0f} s. Checks: {counts}."]
