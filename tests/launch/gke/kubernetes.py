"""A real API server and Job controller on loopback. There is no kubelet or JobSet controller."""

import contextlib
import json
import subprocess

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kubeflow_trainer_api import models

from tests.launch.laptop import wait_until
from tests.training.processes import free_port

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
TOKEN = "dummy"


def jobset_definition():
    """A CustomResourceDefinition with JobSet's fields and types, but not its enums or defaults."""
    source = models.JobsetV1alpha2JobSet.model_json_schema()

    def structural(schema):
        if "$ref" in schema:
            name = schema["$ref"].split("/")[-1]
            if name.endswith(("Quantity", "IntOrString")):
                return {"x-kubernetes-int-or-string": True}
            return structural(source["$defs"][name])
        if "anyOf" in schema:  # The models make each optional field nullable.
            return structural(schema["anyOf"][0])
        result = {key: schema[key] for key in ("type", "required") if key in schema}
        if "properties" in schema:
            result["properties"] = {k: structural(v) for k, v in schema["properties"].items()}
        for key in ("items", "additionalProperties"):
            if isinstance(schema.get(key), dict):
                result[key] = structural(schema[key])
        return result

    schema = structural(source)
    schema["properties"]["metadata"] = {"type": "object"}  # The server checks this itself.
    version = {"name": "v1alpha2", "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "jobsets.jobset.x-k8s.io"},
        "spec": {
            "group": "jobset.x-k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "JobSet", "plural": "jobsets"},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


class Kubernetes(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.certificate = folder / "apiserver.crt"
        self.kubeconfig = folder / "kubeconfig"
        self.namespace = "default"

    def start(self):
        storage, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._spawn(
            "etcd",
            f"--listen-client-urls={storage}",
            f"--advertise-client-urls={storage}",
            f"--listen-peer-urls={peers}",
        )
        self._write_credentials()
        server = self._spawn(
            "kube-apiserver",
            f"--etcd-servers={storage}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.address.split(':')[1]}",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--token-auth-file=tokens",
            "--service-account-issuer=test",
            "--service-account-key-file=key",
            "--service-account-signing-key-file=key",
        )
        wait_until(lambda: server.poll() is not None or self._is_ready())
        assert server.poll() is None, (self.folder / "kube-apiserver.log").read_text()
        self.kubectl("create", "--filename=-", given=jobset_definition())
        wait_until(lambda: self.try_kubectl("get", "jobsets").returncode == 0)
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--controllers=job,garbagecollector",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def _write_credentials(self):
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self.folder / "key").write_bytes(key)
        (self.folder / "tokens").write_text(f"{TOKEN},tester,1,system:masters\n")
        cluster = {
            "server": f"https://{self.address}",
            "certificate-authority": str(self.certificate),
        }
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))

    def _spawn(self, *command):
        with (self.folder / f"{command[0]}.log").open("w") as log:
            process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def _is_ready(self):
        return self.try_kubectl("get", "--raw=/readyz").returncode == 0

    def try_kubectl(self, *arguments, given=None):
        text = given if isinstance(given, str) else json.dumps(given)
        command = ["kubectl", f"--kubeconfig={self.kubeconfig}", f"--namespace={self.namespace}"]
        return subprocess.run([*command, *arguments], input=text, capture_output=True, text=True)

    def kubectl(self, *arguments, given=None):
        result = self.try_kubectl(*arguments, given=given)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def every(self, kind):
        return json.loads(self.kubectl("get", kind, "--output=json"))["items"]

    def patch(self, kind, name, change, *flags):
        self.kubectl("patch", kind, name, "--type=merge", f"--patch={json.dumps(change)}", *flags)

    def create_first_job(self):
        """Does the JobSet controller's part for one slice, and returns the names of the Pods."""
        (jobset,) = self.every("jobsets")
        job = jobset["spec"]["replicatedJobs"][0]["template"]
        name = jobset["metadata"]["name"]
        labels = {"jobset.sigs.k8s.io/jobset-name": name}
        job["spec"]["template"]["metadata"]["labels"] = labels
        job |= {"apiVersion": "batch/v1", "kind": "Job"}
        job["metadata"] = {"name": f"{name}-slice-0", "labels": labels}
        self.kubectl("create", "--validate=strict", "--filename=-", given=job)
        wait_until(lambda: len(self.every("pods")) == job["spec"]["parallelism"])
        return [pod["metadata"]["name"] for pod in self.every("pods")]

    def set_pod(self, name, phase, state, **fields):
        """Does the kubelet's part."""
        container = {"name": "trainer", "image": "", "imageID": "", "state": state}
        status = {"phase": phase, "containerStatuses": [container], **fields}
        self.patch("pod", name, {"status": status}, "--subresource=status")
