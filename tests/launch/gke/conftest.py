import itertools
import shutil

import pytest

from tests.launch.gke.kubernetes import PROGRAMS, Kubernetes
from tests.launch.gke.mock_cloud import GkeCloud
from tests.launch.laptop import JOB, STUBS, wait_until

_namespaces = (f"test-{number}" for number in itertools.count())


@pytest.fixture
def cloud_class():
    return GkeCloud


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    for program in PROGRAMS:
        if not shutil.which(program):
            pytest.skip(f"needs {program}, which is not on the PATH")
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as server:
        server.start()
        yield server


@pytest.fixture
def kubernetes(api_server, cloud):
    """The API server, with a namespace of this test's own."""
    api_server.namespace = next(_namespaces)
    api_server.kubectl("create", "namespace", api_server.namespace)
    cloud.kubernetes = api_server
    shutil.copy(api_server.kubeconfig, cloud.folder)
    return api_server


class Launcher:
    """Runs gke.sh on a laptop."""

    def __init__(self, laptop, kubernetes):
        self.laptop, self.kubernetes = laptop, kubernetes
        self.end = laptop.end

    def begin(self, verb, *options, job=JOB):
        place = ["--cluster=tpus", f"--namespace={self.kubernetes.namespace}", "--poll_seconds=1"]
        self.laptop.begin(verb, *place, *options, "--", *job, script="gke.sh")

    def run(self, verb, *options, job=JOB, status=0):
        self.begin(verb, *options, job=job)
        return self.end(status)

    def await_jobset(self):
        script = self.laptop.processes[-1]
        wait_until(lambda: self.kubernetes.every("jobsets") or script.poll() is not None)
        assert script.poll() is None, script.communicate()[0]
        return self.kubernetes.every("jobsets")[0]

    def end_jobset(self, state, **status):
        self.kubernetes.patch("jobset", "jaxgan", {"status": {"terminalState": state, **status}})

    def leftovers(self):
        """What the stand-in for gcloud and the cluster still hold."""
        folder = self.laptop.cloud.folder
        held = [path.name for path in (*folder.glob("pools/*"), *folder.glob("repository"))]
        return sorted(held) + [jobset["kind"] for jobset in self.kubernetes.every("jobsets")]


@pytest.fixture
def gke(bare_laptop, kubernetes):
    """Has the real kubectl, and a stand-in for gcloud."""
    bare_laptop.environment["PATH"] = f"{STUBS}/gke:{bare_laptop.environment['PATH']}"
    return Launcher(bare_laptop, kubernetes)


@pytest.fixture
def gke_with_gcloud(laptop, kubernetes):
    laptop.environment["CLOUDSDK_STORAGE_PROCESS_COUNT"] = "1"
    return Launcher(laptop, kubernetes)
