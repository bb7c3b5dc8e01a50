"""The trainer, with short waits for a bucket, and with even a few records streamed from it.

    python -m tests.training.impatient --config=...

TensorStore would retry for a quarter of an hour, and has no variable that says otherwise.
"""

import os

from orbax.checkpoint._src.serialization import tensorstore_utils

import jaxgan.main
from jaxgan.data.records import shuffling
from jaxgan.training.workdir import locking

os.environ["JAXGAN_RETRY_SECONDS"] = "0.01"
shuffling.SMALL_BYTES, shuffling.SPAN_BYTES = 0, 20_000
locking.HEARTBEAT_SECONDS, locking.STALE_SECONDS = 0.5, 2.0
for context in (tensorstore_utils._BASE_TS_CONTEXT, tensorstore_utils._DEFAULT_OCDBT_TS_CONTEXT):
    context["gcs_request_retries"] = {"max_retries": 4, "initial_delay": "1ms", "max_delay": "5ms"}

if __name__ == "__main__":
    jaxgan.main.main()
