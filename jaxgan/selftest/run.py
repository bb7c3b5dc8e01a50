"""The whole self-test, and its report."""

import dataclasses
import importlib.metadata
import logging
import os
import platform
import re
import time

import jax

from jaxgan.devices import Devices
from jaxgan.models.conv import folding
from jaxgan.selftest import timing
from jaxgan.selftest.checkpoint import check_checkpoint
from jaxgan.selftest.checks import Check, relative_errors, run_check, skip
from jaxgan.selftest.layers import FORMS, check_layers
from jaxgan.selftest.trials import RECIPES, Size, Trial, start_compiling
from jaxgan.training.program import compilation_cache
from jaxgan.version import __version__

_log = logging.getLogger(__name__)

# Rounding flips a few ReLUs in a whole network, so these exceed a layer's bounds.
_BOUNDS = {"float32": 3e-2, "bfloat16": 0.2}
_SHARDING = "step: sharded against unsharded"
_PACKAGES = re.compile(r"jax|jaxlib|libtpu|jax.cuda\d+.plugin|flax|optax|orbax.checkpoint|numpy")
_VARIABLES = ("JAX_PLATFORMS", "JAX_DEFAULT_MATMUL_PRECISION", "XLA_FLAGS", "LIBTPU_INIT_ARGS")


@dataclasses.dataclass(frozen=True)
class Report:
    passed: bool
    device_count: int
    device_kind: str
    host_count: int
    system: str
    versions: dict[str, str]
    environment: dict[str, str]
    checks: list[Check]
    timed_size: Size
    timed_dtype: str
    peak: timing.Peak
    timings: list[timing.Timing]  # Only forms that passed their check are timed.
    quickest_form: str | None
    default_form: str
    seconds: float


@compilation_cache()
def selftest(scratch: str | None = None) -> Report:
    """Checks and times every host's devices. Every host must call it."""
    began, devices = time.monotonic(), Devices.of()
    dtype, default_form = devices.compute_dtype("auto"), folding.best_form(devices.kind)
    on_cpu, small = devices.platform == "cpu", Size.small(devices)
    size = small if on_cpu else Size.real(devices)
    timed = {form: Trial(size, devices, form, dtype.name, timed=True) for form in FORMS}
    # A CPU's float32 products are exact as they are, which saves compiling one more program.
    exact = timed[default_form] if on_cpu else Trial(small, devices, default_form, "float32")
    # A CPU trains in float32, so its bfloat16 step is checked in the form that compiles quickest.
    rounded = Trial(small, devices, "literal" if on_cpu else default_form, "bfloat16")
    unsharded = Trial(small, Devices.of(jax.local_devices()[:1]), default_form, "float32")
    recipes = _recipe_trials(devices, default_form, dtype.name)

    _log.info("Checking a checkpoint and the layers on %d x %s.", devices.count, devices.kind)
    checkpoint = check_checkpoint(exact, scratch)  # A bad `scratch` fails at once.
    # The last forms take the longest to compile, so they start first.
    start_compiling([*reversed(timed.values()), exact, rounded, *[unsharded] * (devices.count > 1)])
    start_compiling(dict.fromkeys(trial for pair in recipes.values() for trial in pair))
    checks = [checkpoint, *check_layers(default_form)]

    _log.info("Checking whole steps. Compiling them takes a minute or more.")
    of_forms = {
        form: _compare(f"step: {form} against literal", timed[form], timed["literal"])
        for form in FORMS[1:]
    }
    checks += [*of_forms.values(), _compare("step: bfloat16 against float32", rounded, exact)]
    if devices.count > 1:
        checks.append(_compare(_SHARDING, exact, unsharded))
    else:
        checks.append(skip(_SHARDING, "there is only one device"))
    checks += [_compare(name, *pair) for name, pair in recipes.items()]

    _log.info("Timing each form.")
    right = [form for form, check in of_forms.items() if check.status == "passed"]
    # The literal form has passed only if another agrees with it.
    candidates = {form: timed[form] for form in ["literal", *right] if right}
    peak = timing.find_peak(devices, dtype)
    timings = timing.time_forms(candidates, peak) if candidates else []
    return Report(
        passed=all(check.status != "failed" for check in checks),
        device_count=devices.count,
        device_kind=devices.kind,
        host_count=jax.process_count(),
        system=f"{platform.platform()}, {os.cpu_count()} cores",
        versions=_versions(),
        environment={name: os.environ[name] for name in _VARIABLES if name in os.environ},
        checks=checks,
        timed_size=size,
        timed_dtype=dtype.name,
        peak=peak,
        timings=timings,
        quickest_form=min(timings, key=lambda t: t.seconds_per_step).form if timings else None,
        default_form=default_form,
        seconds=time.monotonic() - began,
    )


def _recipe_trials(devices: Devices, form: str, dtype: str) -> dict[str, tuple[Trial, Trial]]:
    """Each recipe as these devices train it, and in the literal form on one of them."""
    size, first = Size.tiny(devices), Devices.of(jax.local_devices()[:1])
    pairs = {}
    for recipe in RECIPES:
        literal = Trial(size, first, "literal", "float32", recipe=recipe)
        for each in dict.fromkeys(["float32", dtype]):
            trial = Trial(size, devices, form, each, recipe=recipe)
            pairs[f"step: {recipe} in {each} against literal"] = trial, literal
    return pairs


def _compare(name: str, found: Trial, wanted: Trial) -> Check:
    def measure() -> dict[str, float]:
        errors = relative_errors(found.results, wanted.results)
        if found.dtype == "bfloat16":
            # So many ReLUs flip that a right gradient is a fifth off or more. Its norm is not.
            return {what: errors[what] for what in errors if not what.endswith("gradient")}
        return errors

    return run_check(name, _BOUNDS[found.dtype], measure)


def _versions() -> dict[str, str]:
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    return {
        "jaxgan": __version__,
        "python": platform.python_version(),
        **{name: installed[name] for name in sorted(filter(_PACKAGES.fullmatch, installed))},
        "backend": " ".join(jax.local_devices()[0].client.platform_version.split()),
    }
