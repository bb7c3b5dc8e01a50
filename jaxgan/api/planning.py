"""`jaxgan.plan`."""

import dataclasses
import os
from typing import Any
from unittest import mock

from etils import epath
from ml_collections import ConfigDict

from jaxgan.api.call import public_call
from jaxgan.planning.planner import make_plan
from jaxgan.settings import loading
from jaxgan.training.cluster.chips import Slice


def plan(
    config: ConfigDict, tpu: str, *, hlo: epath.PathLike | None = None, quiet: bool = False
) -> dict[str, Any]:
    """Compiles a job for a slice such as "v5e-32", without one. `hlo` is a folder for the text."""
    # Planning tells libtpu that there is no slice, which a job started later must not inherit.
    with public_call(quiet), mock.patch.dict(os.environ):
        loading.check(config)
        folder = None if hlo is None else os.fspath(hlo)
        return dataclasses.asdict(make_plan(config, Slice.named(tpu), folder))
