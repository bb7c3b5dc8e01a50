"""The trainer, with short waits for a bucket, and with even a few records streamed from it.

    python -m tests.training.impatient --config=...

TensorStore would retry for a quarter of an hour, and has no variable that says otherwise.
"""

import os

import orbax.checkpoint  # noqa: F401  (Its annotations need the true `Context`.)
import tensorstore

import jaxgan.main
from jaxgan.data.records import shuffling
from jaxgan.training.workdir import locking

os.environ["JAXGAN_RETRY_SECONDS"] = "0.01"
shuffling.SMALL_BYTES, shuffling.SPAN_BYTES = 0, 20_000
locking.HEARTBEAT_SECONDS, locking.STALE_SECONDS = 0.5, 2.0
_RETRIES = {"gcs_request_retries": {"max_retries": 4, "initial_delay": "1ms", "max_delay": "5ms"}}
_Context = tensorstore.Context
tensorstore.Context = lambda spec: _Context(spec | _RETRIES)

if __name__ == "__main__":
    jaxgan.main.main()
