"""The process-wide settings that jaxgan needs. Importing jaxgan changes none of them."""

import os
import sys
import warnings

import certifi

_DEBIAN_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
TENSORFLOW_DEFAULTS = {
    # By default every read from a bucket fetches 64 MB, however little it asks for.
    "GCS_READ_CACHE_BLOCK_SIZE_MB": "0",
    # A remembered size would cut short a file that another machine has just rewritten.
    "GCS_STAT_CACHE_MAX_AGE": "0",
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
    # The decoder has a limit of its own, with an error that names the file.
    warnings.filterwarnings("ignore", message=".*could be decompression bomb", module="PIL")
