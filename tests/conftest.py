"""Sets the environment up before anything imports JAX or TensorFlow."""

import atexit
import gc
import math
import os
import pathlib
import shutil
import tempfile
from unittest import mock

import hypothesis
import pytest

from jaxgan import environment
from tests import offline

# Workers inherit the first process's home, and so share one compilation cache.
if "JAXGAN_TEST_HOME" not in os.environ:
    os.environ["JAXGAN_TEST_HOME"] = tempfile.mkdtemp(prefix="jaxgan-tests-")
    atexit.register(shutil.rmtree, os.environ["JAXGAN_TEST_HOME"], ignore_errors=True)
# Workers that keep to their own cores start fewer threads, and lose less time to each other.
if "PYTEST_XDIST_WORKER" in os.environ and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    shares = math.gcd(len(cores), int(os.environ["PYTEST_XDIST_WORKER_COUNT"]))
    worker = int(os.environ["PYTEST_XDIST_WORKER"].removeprefix("gw"))
    os.sched_setaffinity(0, cores[worker % shares :: shares])
offline.isolate(os.environ["JAXGAN_TEST_HOME"])
environment.initialize()
os.environ["JAX_NUM_CPU_DEVICES"] = "8"
# The models here are tiny, and compiling them takes far longer than running them.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
)
os.environ["JAX_COMPILATION_CACHE_DIR"] = os.environ["JAXGAN_TEST_HOME"] + "/compiled"
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
# Tracing makes so many objects that collecting them at Python's own pace takes minutes.
gc.set_threshold(200_000, 20, 20)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Lengthy files go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("lengthy"))


@pytest.fixture(autouse=True, scope="module")
def _room_to_compile():
    """Each compiled kernel maps memory, and Linux allows a process only 65,530 mappings."""
    maps = pathlib.Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 25_000:
        import jax

        jax.clear_caches()
        gc.collect()


@pytest.fixture(scope="module")
def one_device():
    """Makes one device the default, for tests of commands in which sharding plays no part."""
    from jaxgan.devices import Devices

    of, first = Devices.of, list(Devices.of().mesh.devices.flat[:1])
    with mock.patch.object(Devices, "of", lambda devices=None: of(devices or first)):
        yield


@pytest.fixture(scope="session")
def real_data():
    """A folder of photos, records and texts by others, which cannot be shipped here."""
    if not os.environ.get("JAXGAN_TEST_DATA"):
        pytest.skip("needs third-party data that is not shipped; JAXGAN_TEST_DATA names its folder")
    return pathlib.Path(os.environ["JAXGAN_TEST_DATA"])
