"""The environment that keeps every client library away from cloud and metadata hosts.

`python tests/offline.py COMMAND...` runs a command in it.
"""

import os
import socket
import subprocess
import sys
import tempfile

# Bound but never listening, so the port is ours and every connection to it is refused at once.
_closed_port = socket.socket()
_closed_port.bind(("127.0.0.1", 0))
NOWHERE = f"127.0.0.1:{_closed_port.getsockname()[1]}"


def cloud_variables(mock):
    """Aims all cloud traffic at `mock`, a loopback host:port."""
    return {
        "JAX_PLATFORMS": "cpu",
        "TPU_SKIP_MDS_QUERY": "1",
        "NO_GCE_CHECK": "true",
        "GCE_METADATA_HOST": mock,
        "GCE_METADATA_ROOT": mock,
        "GCE_METADATA_IP": mock,
        "GOOGLE_AUTH_TOKEN_FOR_TESTING": "dummy",
        "https_proxy": f"http://{mock}",
        "no_proxy": "127.0.0.1,localhost",
        "STORAGE_EMULATOR_HOST": f"http://{mock}",
        "TENSORSTORE_GCS_HTTP_URL": f"http://{mock}",
        "TENSORSTORE_GCS_BACKEND": "gcs",
        "GCSFS_NO_TELEMETRY": "1",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_METRICS_ENVIRONMENT": "test",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
        "CLOUDSDK_CORE_DISABLE_PROMPTS": "1",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": f"http://{mock}/",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"http://{mock}/compute/v1/",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER": f"http://{mock}/",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDBUILD": f"http://{mock}/",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_ARTIFACTREGISTRY": f"http://{mock}/",
        "CLOUDSDK_AUTH_ACCESS_TOKEN": "dummy",
    }


def isolate(home):
    """Hides the developer's credentials and caches from this process and its children."""
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "XDG_CACHE_HOME", "HF_HOME", "JAXGAN_CACHE"):
        os.environ.pop(name, None)
    os.environ.update(cloud_variables(NOWHERE), HOME=home, CLOUDSDK_CONFIG=f"{home}/gcloud")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        isolate(scratch)
        sys.exit(subprocess.call(sys.argv[1:]))
