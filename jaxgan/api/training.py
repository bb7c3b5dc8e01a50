"""`jaxgan.train` and `jaxgan.plan`."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from jaxgan.api.call import call_on_all_hosts, public_call
from jaxgan.api.result import Result
from jaxgan.data.images import arrays
from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.planning.planner import make_plan
from jaxgan.settings import loading
from jaxgan.tasks.base import TrainingData
from jaxgan.training import run
from jaxgan.training.cluster.chips import GPUS, Slice
from jaxgan.training.workdir.resuming import Named


def train(
    config: ConfigDict | None,
    workdir: epath.PathLike,
    mode: str | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    data: arrays.Arrays | TrainingData | None = None,
    eval_data: arrays.Arrays | None = None,
    callback: Callable[[dict[str, Any]], object] | None = None,
    quiet: bool = False,
    allow_changes: bool = False,
    eval_timeout: float = 3600,
    devices: Devices | None = None,
    price_per_hour: float = 0,
) -> Result:
    """Trains, resumes or evaluates the run in `workdir`.

    Without a `config`, the run goes on with its stored config and mode. `overrides` sets keys.

    `data` and `eval_data` hold "images", and perhaps "labels" and "class_names". They take the
    place of the config's sources. `callback` gets each new row of metrics.jsonl. If it returns
    True or raises, the run is saved and ends there, and the same call continues it.

    Raises UserError for a mistake, and Stopped after a signal or a notebook's interrupt. Two kinds
    of UserError are Diverged, if training fails, and Unavailable, for an outage.
    """
    if not isinstance(config, ConfigDict | None):
        raise UserError(
            f"The config is a {type(config).__name__}. Make one with jaxgan.load_config, as in "
            'jaxgan.load_config("sagan.py:quick", {"steps": 100}).'
        )
    named, failures = loading.flatten(overrides or {}), list[BaseException]()
    batches: Any = data if hasattr(data, "batches") else None

    def wants_stop(row: dict[str, Any]) -> bool:
        try:
            answer = callback(row) if callback and not failures else None
        except BaseException as error:
            failures.append(error)
            return True
        return isinstance(answer, bool | np.bool_) and bool(answer)

    with call_on_all_hosts(quiet), contextlib.ExitStack() as stack:
        for prefix, images in {"": data if batches is None else None, "eval_": eval_data}.items():
            if images is not None:
                _require_images(config, prefix)
                source = stack.enter_context(arrays.as_source(f"{prefix}data", images))
                named |= {f"data.{prefix}source": source, f"data.{prefix}split": ""}
        given = Named("" if config is None else config, named)
        options = run.Options(
            mode, allow_changes, eval_timeout, price_per_hour, sys.argv, callback and wants_stop
        )
        config = run.train(given, workdir, options, devices, batches)
        if failures:
            raise failures[0]
        return Result(workdir, devices, config=config)


def plan(
    config: ConfigDict,
    tpu: str | None = None,
    *,
    gpu: str | None = None,
    hlo: epath.PathLike | None = None,
    price_per_hour: float = 0,
    quiet: bool = False,
) -> dict[str, Any]:
    """Plans a job for a `tpu` such as "v5e-32" or a `gpu` such as "h100-8", without one.

    `hlo` is a folder for the compiled programs' text.
    """
    if bool(tpu) == bool(gpu):
        raise UserError('Name one slice to plan for, such as tpu="v5e-32" or gpu="h100-8".')
    # Planning tells libtpu that there is no slice, which a job started later must not inherit.
    with public_call(quiet), mock.patch.dict(os.environ):
        loading.check(config)
        folder = None if hlo is None else os.fspath(hlo)
        target = Slice.named(gpu, GPUS) if gpu else Slice.named(tpu or "")
        return dataclasses.asdict(make_plan(config, target, folder, price_per_hour))


def _require_images(config: ConfigDict | None, prefix: str) -> None:
    if config is not None and "image_size" not in config.get("data", {}):
        raise UserError(
            f"`{prefix}data` takes arrays of images, but the task {config.get('task')!r} reads no "
            f"images. Name its data in config.data.{prefix}source."
        )
