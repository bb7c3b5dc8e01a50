"""New processes, forked from one that has the libraries loaded, so that each starts at once."""

import gc
import multiprocessing.forkserver
import os
from unittest import mock

from jaxgan.environment import TENSORFLOW_DEFAULTS

_PRELOADED = ["jaxgan.training.run", "clu.metric_writers", "jaxgan.data.records.opening"]
_PRELOADED += [f"jaxgan.tasks.{task}.task" for task in ("gan", "language", "classifier")]
# TensorFlow reads these as it loads. Any delay above zero adds up to a second to each retry.
_AT_LOAD = {"GCS_RETRY_CONFIG_INIT_DELAY_TIME_US": "0", "GCS_RETRY_CONFIG_MAX_RETRIES": "4"}
_AT_LOAD |= {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0", **TENSORFLOW_DEFAULTS}


def context():
    """A multiprocessing context, whose processes first call `enter`."""
    multiprocessing.forkserver.set_forkserver_preload(_PRELOADED)
    with mock.patch.dict(os.environ, _AT_LOAD):
        multiprocessing.forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def enter(environment):
    """Makes a forked process as one that was started in `environment`."""
    import jax

    gc.freeze()  # Or each collection would copy the parent's memory.
    gc.set_threshold(200_000, 20, 20)
    os.environ.clear()
    os.environ.update(environment)
    for name, parse in {
        "jax_num_cpu_devices": int,
        "jax_compilation_cache_dir": str,
        "jax_persistent_cache_min_compile_time_secs": float,
    }.items():
        if name.upper() in environment:  # JAX has read its variables already.
            jax.config.update(name, parse(environment[name.upper()]))
