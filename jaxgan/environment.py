"""The process-wide settings that jaxgan needs. Importing jaxgan changes none of them."""

import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator

import certifi

_DEBIAN_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg")  # The second is WSL's.
TENSORFLOW_DEFAULTS = {
    # By default every read from a bucket fetches 64 MB, however little it asks for.
    "GCS_READ_CACHE_BLOCK_SIZE_MB": "0",
    # A remembered size would cut short a file that another machine has just rewritten.
    "GCS_STAT_CACHE_MAX_AGE": "0",
    # After one missed token, TensorFlow would stay anonymous for the rest of the process.
    "GCS_AUTH_MAX_REQUESTS": "12",
}


def initialize() -> None:
    """Sets defaults for the libraries that read files. A variable that is already set stays.

    The commands and the public functions call it. TensorFlow reads its variables as it loads, so a
    program that imports TensorFlow itself should call this first.
    """
    if "tensorflow" not in sys.modules:
        for name, value in TENSORFLOW_DEFAULTS.items():
            os.environ.setdefault(name, value)
    if not os.path.exists(_DEBIAN_CERTIFICATES):  # The only place where TensorFlow looks.
        os.environ.setdefault("CURL_CA_BUNDLE", certifi.where())
    if not any(map(os.path.exists, _GPU_DEVICES)):
        # With NVIDIA's compiler installed for `plan`, JAX would complain that cuDNN is missing.
        os.environ.setdefault("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1")
    # The decoder has a limit of its own, with an error that names the file.
    warnings.filterwarnings("ignore", message=".*could be decompression bomb", module="PIL")


@contextlib.contextmanager
def root_logger_kept() -> Iterator[None]:
    """absl gives a bare root logger a handler, after which a user's `basicConfig` does nothing."""
    with contextlib.ExitStack() as stack:
        if not logging.root.handlers and logging.lastResort:
            logging.root.addHandler(logging.lastResort)  # What Python uses when there is none.
            stack.callback(logging.root.removeHandler, logging.lastResort)
        yield
