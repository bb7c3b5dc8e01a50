"""Adds GKE, Cloud Build and Artifact Registry to the mock cloud."""

import base64
import math

from tests.launch.mock_cloud import NOT_FOUND, Cloud, error

# A new project may build only here.
BUILD_PLACES = ("global", "us-central1", "us-west2", "europe-west1", "asia-east1")


class GkeCloud(Cloud):
    """Holds one cluster, named tpus, whose endpoint is the `kubernetes` that a test gives it."""

    def __init__(self, folder):
        super().__init__(folder)
        self.kubernetes = None
        self.buckets["some-project_cloudbuild"] = "US"
        self.pools, self.repositories, self.policies = {}, set(), set()
        self.topologies, self.strangers_buckets = {}, set()

    def cluster(self):
        authority = base64.b64encode(self.kubernetes.certificate.read_bytes()).decode()
        return {
            "name": "tpus",
            "status": "RUNNING",
            "endpoint": self.kubernetes.address,
            "masterAuth": {"clusterCaCertificate": authority},
            "workloadIdentityConfig": {"workloadPool": "some-project.svc.id.goog"},
        }

    def answer(self, method, path, body):
        if "/resourcePolicies" in path or (path.startswith("/compute/") and "/operations/" in path):
            return self.compute(method, path, body)
        if "/locations/" not in path:
            return super().answer(method, path, body)
        parent, rest = path.split("/")[2:6], path.split("/")[6:]
        finished = {"name": "1", "status": "DONE"}
        match method, rest:
            case "GET", ["clusters", "tpus"]:
                return 200, self.cluster()
            case "GET", ["clusters", "tpus", "nodePools"]:
                return 200, {"nodePools": list(self.pools.values())}
            case "GET", ["clusters", "tpus", "nodePools", pool] if pool in self.pools:
                return 200, self.pools[pool]
            case "POST", ["clusters", "tpus", "nodePools"]:
                if refusal := self.refusal_of(body["nodePool"]):
                    return refusal
                self.pools[body["nodePool"]["name"]] = body["nodePool"] | {"status": "RUNNING"}
                self.changes.append((method, "nodePools", body["nodePool"]))
                return 200, finished
            case "DELETE", ["clusters", "tpus", "nodePools", pool]:
                del self.pools[pool]
                return 200, finished
            case "GET", ["operations", "1"]:
                return 200, finished
            case ("POST", ["builds"]) | ("GET", ["builds", _]):
                if parent[-1] not in BUILD_PLACES:
                    return error(400, "FAILED_PRECONDITION")
                if method == "POST":
                    self.changes.append((method, "builds", body))
                return 200, self.build(method)
            case _, ["repositories", *_] | ["operations", "2"]:
                return self.repository(method, "/".join(parent), rest)
        return NOT_FOUND

    def refusal_of(self, pool):
        """A slice of several hosts must have exactly its nodes as the maximum for each zone."""
        placement = pool.get("placementPolicy", {})
        topology = placement.get("tpuTopology") or self.topologies.get(placement.get("policyName"))
        hosts = topology and math.prod(map(int, topology.split("x"))) // 4
        if hosts and pool["autoscaling"].get("maxNodeCount", 0) != hosts:
            return error(400, "INVALID_ARGUMENT")
        return None

    def build(self, method):
        build = {"id": "1", "projectId": "some-project", "status": "SUCCESS"}
        build["options"] = {"logging": "NONE"}
        return build if method == "GET" else {"name": "1", "metadata": {"build": build}}

    def repository(self, method, parent, rest):
        if method == "POST":
            if self.repositories:
                return error(409, "ALREADY_EXISTS")
            self.repositories.add("one")
        elif rest[0] == "repositories":
            if not self.repositories:
                return NOT_FOUND
            if method == "GET":
                return 200, {"name": "/".join([parent, *rest]), "format": "DOCKER"}
            self.repositories.clear()
        response = {"name": f"{parent}/repositories/one"}
        return 200, {"name": f"{parent}/operations/2", "done": True, "response": response}

    def compute(self, method, path, body):
        if method == "POST" and path.endswith("/resourcePolicies"):
            self.policies.add(body["name"])
            self.topologies[body["name"]] = body["workloadPolicy"]["acceleratorTopology"]
            self.changes.append((method, "resourcePolicies", body))
        elif method == "DELETE":
            self.policies.remove(path.split("/")[-1])
        region = f"http://127.0.0.1:{self.server_port}{'/'.join(path.split('/')[:7])}"
        if "/operations/" not in path and method == "GET":
            return 200, {"name": path.split("/")[-1]}
        return 200, {
            "name": "3",
            "region": region,
            "operationType": "insert" if self.policies else "delete",
            "status": "DONE",
            "selfLink": f"{region}/operations/3",
            "targetLink": f"{region}/resourcePolicies/one",
        }

    def storage(self, method, parts, body):
        match method, parts:
            case "GET", []:
                own = self.buckets.keys() - self.strangers_buckets
                return 200, {"items": [{"name": name} for name in own]}
            case "POST", [] if body["name"] in self.buckets:
                return error(409, "ALREADY_EXISTS")
            case "GET", [bucket, "storageLayout"]:
                return 200, {"bucket": bucket}
            case "GET", ["some-project_cloudbuild", "o"]:
                names = [name for name in self.objects if name.startswith(body["prefix"])]
                if "delimiter" in body and not body["prefix"].endswith("/"):
                    return 200, {"prefixes": [name.split("/")[0] + "/" for name in names]}
                items = [{"name": name, "bucket": parts[0], "generation": 1} for name in names]
                return 200, {"items": items}
            case "DELETE", ["some-project_cloudbuild", "o", name]:
                del self.objects[name.replace("%2F", "/")]
                return 200, {}
        return super().storage(method, parts, body)
