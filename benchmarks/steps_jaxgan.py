"""Times one model's step on one device, as `jaxgan selftest --config` does, and prints JSON."""

import argparse
import importlib
import json
import sys
from unittest import mock

import jax

from benchmarks.step_sizes import MODELS, settings_of

# jaxgan reads files with these. A step needs none of them, and a stock JAX image may lack any.
FOR_FILES = ["certifi", "charset_normalizer", "google_crc32c", "PIL", "pillow_heif", "pooch"]
FOR_FILES += ["requests", "safetensors", "safetensors.numpy", "tqdm"]


def stand_in_for_missing_libraries() -> None:
    for name in FOR_FILES:
        try:
            importlib.import_module(name)
        except ImportError:
            sys.modules[name] = mock.MagicMock(name=name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--form", default="default")
    parser.add_argument("--except_form", default="", help="do nothing if the form is this one")
    parser.add_argument("--small", action="store_true")
    args = parser.parse_args()

    stand_in_for_missing_libraries()
    import jaxgan
    from jaxgan.devices import Devices
    from jaxgan.models.conv import folding
    from jaxgan.selftest.job import time_job

    devices = Devices.of(jax.devices()[:1])
    default = folding.best_form(devices.kind)
    form, left_out = (default if x == "default" else x for x in (args.form, args.except_form))
    if form == left_out:
        return
    settings = settings_of(args.model, args.small) | {"data.source": "unused"}
    if args.model == "lstm":
        form, config = "hoisted", jaxgan.load_config("char_lstm.py", settings)
    else:
        config = jaxgan.load_config(f"{args.model}.py", settings | {"folding": form})
    row = {"form": form, "is_default": form == default}
    try:
        job = time_job(config, devices)
    except jax.errors.JaxRuntimeError as error:  # Most likely, it does not fit.
        row["problem"] = str(error).splitlines()[0][:100]
    else:
        row |= {"rate": job.batch_size / job.seconds_per_step, "share_of_peak": job.share_of_peak}
        row["bytes"] = job.bytes_per_device
        row["device"] = (
            f"JAX {jax.__version__} on {devices.kind} in {job.precision}, with a {job.peak.source} "
            f"peak of {job.peak.flops_per_device / 1e12:.3g} TFLOP/s."
        )
    print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
