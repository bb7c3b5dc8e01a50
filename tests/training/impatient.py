"""The trainer, with every wait for a bucket cut to a fraction of a second.

    python -m tests.training.impatient --config=...

TensorStore would retry for a quarter of an hour, and has no variable that says otherwise.
"""

import os

from orbax.checkpoint._src.serialization import tensorstore_utils

import jaxgan.main
from jaxgan.training import claim

os.environ["JAXGAN_RETRY_SECONDS"] = "0.01"
claim.BEAT_SECONDS, claim.LAPSE_SECONDS = 0.5, 2.0
for context in (tensorstore_utils._BASE_TS_CONTEXT, tensorstore_utils._DEFAULT_OCDBT_TS_CONTEXT):
    context["gcs_request_retries"] = {"max_retries": 4, "initial_delay": "1ms", "max_delay": "5ms"}

if __name__ == "__main__":
    jaxgan.main.main()
