"""Sources, order, decoding and packing. TensorFlow is imported here, late."""

import os
import sys

# TensorFlow fetches 64 MB for every read from a bucket, unless told otherwise before it loads.
# Records are read in short runs, each with a buffer of its exact length.
_READ_AHEAD = "GCS_READ_CACHE_BLOCK_SIZE_MB"
if "tensorflow" not in sys.modules:
    os.environ.setdefault(_READ_AHEAD, "0")
BUCKET_READS_ARE_EXACT = os.environ.get(_READ_AHEAD) == "0"
