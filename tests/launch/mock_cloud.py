"""Enough of the TPU, Compute, Storage and project APIs for the real gcloud, on loopback."""

import base64
import contextlib
import email
import hashlib
import http.server
import json
import os
import re
import shutil
import signal
import urllib.parse

ZONE = "europe-west4-b"
PARENT = f"projects/some-project/locations/{ZONE}"
WORKERS = ("t1v-n-1-w-0", "t1v-n-1-w-1")
ACCOUNT = "1-compute@developer.gserviceaccount.com"
NOT_FOUND = 404, {"error": {"code": 404, "status": "NOT_FOUND", "message": "No such thing."}}


def error(code, status):
    return code, {"error": {"code": code, "status": status, "message": "Refused by the mock."}}


def done(name):
    response = {"name": f"{PARENT}/{name}"}
    return 200, {"name": f"{PARENT}/operations/1", "done": True, "response": response}


class Cloud(http.server.ThreadingHTTPServer):
    """Holds at most one slice, named jaxgan, whose workers' homes are under `folder`."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.node = self.request = None
        self.buckets = {"near": "EUROPE-WEST4", "far": "US-CENTRAL1"}
        self.changes = []  # (method, collection, body) of each creation and deletion.
        self.objects = {}
        self.bindings = [{"role": "roles/editor", "members": [f"serviceAccount:{ACCOUNT}"]}]
        self.bucket_bindings = []
        self.storage_is_out = False
        self.folders = []  # In every bucket.
        self.after_creation = lambda: None

    def home(self, worker):
        return self.folder / "homes" / WORKERS[worker]

    def add_node(self, **fields):
        endpoints = [{"ipAddress": worker} for worker in WORKERS]
        self.node = {"name": f"{PARENT}/nodes/jaxgan", "id": "1", "apiVersion": "V2"}
        self.node |= {"state": "READY", "networkEndpoints": endpoints, **fields}
        for worker in range(len(WORKERS)):
            self.home(worker).mkdir(parents=True)

    def kill_jobs(self):
        for pid_file in self.folder.glob("homes/*/.jaxgan/job/pid"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                os.killpg(os.getpgid(int(pid_file.read_text())), signal.SIGKILL)

    def power_off(self):
        self.kill_jobs()
        shutil.rmtree(self.folder / "homes", ignore_errors=True)

    def preempt(self, initiator="SERVICE"):
        if self.request:
            self.request["state"] = {"state": "SUSPENDED", "stateInitiator": initiator}
            self.node = None
        else:
            self.node["state"] = "PREEMPTED"
        self.power_off()

    def history(self):
        return [f"{method} {collection}" for method, collection, _ in self.changes]

    def answer(self, method, path, body):
        if path.startswith("/compute/"):
            return 200, {"name": "some-project", "defaultServiceAccount": ACCOUNT}
        if path == "/v1/projects/some-project":
            return 200, {"projectId": "some-project", "projectNumber": "1"}
        if path == "/v1/projects/some-project:getIamPolicy":
            readable = self.bindings is not None
            return (
                (200, {"bindings": self.bindings}) if readable else error(403, "PERMISSION_DENIED")
            )
        if "/storage/v1/b" in path and self.storage_is_out:
            return error(503, "UNAVAILABLE")
        if path.startswith("/upload/storage/v1/b"):
            return self.upload(*body)
        if path.startswith("/storage/v1/b"):
            return self.storage(method, path.split("/")[4:], body)
        match method, path.partition(f"/{PARENT}/")[2].split("/"):
            case "GET", ["acceleratorTypes", "v5litepod-16"]:
                return 200, {"type": "v5litepod-16"}
            case "GET", ["nodes", "jaxgan"] if self.node:
                return 200, self.node
            case "GET", ["queuedResources", "jaxgan"] if self.request:
                return 200, self.advance_queue()
            case "GET", ["operations", _]:
                return self.operation
            case "PATCH", ["nodes", "jaxgan"] if self.node:
                self.node["metadata"] = body["metadata"]
                self.operation = done("nodes/jaxgan")
            case "POST", ["nodes" | "queuedResources" as collection]:
                self.operation = self.create(collection, body)
            case "DELETE", [collection, "jaxgan"]:
                self.operation = self.delete(collection)
            case _:
                return NOT_FOUND
        return self.operation

    def create(self, collection, body):
        if self.node or self.request:
            return error(409, "ALREADY_EXISTS")
        self.changes.append(("POST", collection, body))
        if collection == "nodes":
            self.add_node(**body)
        else:
            self.request = body | {"name": f"{PARENT}/queuedResources/jaxgan"}
            self.request["state"] = {"state": "ACCEPTED"}
        self.after_creation()
        return done(f"{collection}/jaxgan")

    def advance_queue(self):
        """Each look moves a request on. The first is by gcloud's create."""
        seen = json.loads(json.dumps(self.request))
        if seen["state"]["state"] == "ACCEPTED":
            self.request["state"] = {"state": "WAITING_FOR_RESOURCES"}
        elif seen["state"]["state"] == "WAITING_FOR_RESOURCES":
            self.request["state"] = {"state": "ACTIVE"}
            self.add_node(**seen["tpu"]["nodeSpec"][0]["node"], queuedResource=seen["name"])
        return seen

    def delete(self, collection):
        if (collection == "nodes") == bool(self.request):
            return error(400, "FAILED_PRECONDITION")
        self.changes.append(("DELETE", collection, None))
        self.node = self.request = None
        self.power_off()
        return done(f"{collection}/jaxgan")

    def storage(self, method, parts, body):
        match method, parts:
            case "POST", []:
                self.buckets[body["name"]] = body["location"].upper()
                self.changes.append((method, "buckets", body))
                return 200, body
            case "GET", [bucket] if bucket in self.buckets:
                return 200, {"name": bucket, "location": self.buckets[bucket]}
            case "GET", [_, "o"]:
                pattern = re.escape(body.get("prefix", "")) + "[^/]*/"
                matches = filter(None, (re.match(pattern, folder) for folder in self.folders))
                return 200, {"prefixes": sorted({match[0] for match in matches})}
            case "GET", [_, "iam"]:
                return 200, {"bindings": self.bucket_bindings, "etag": "CAE="}
            case "PUT", [_, "iam"]:
                self.changes.append((method, "iam", body))
                self.bucket_bindings = body["bindings"]
                return 200, body
        return NOT_FOUND

    def upload(self, query, description, content):
        description = query | json.loads(description)  # Either may hold the name.
        self.objects[description["name"]] = content
        digest = base64.b64encode(hashlib.md5(content).digest()).decode()
        return 200, description | {"md5Hash": digest, "size": len(content), "generation": 1}


class Handler(http.server.BaseHTTPRequestHandler):
    def read_body(self, query):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get_content_maintype() != "multipart":
            return json.loads(content or "{}")
        kind = self.headers["Content-Type"].replace("'", '"')
        message = email.message_from_bytes(f"Content-Type: {kind}\n\n".encode() + content)
        return [query, *(part.get_payload(decode=True) for part in message.get_payload())]

    def respond(self):
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        body = query if self.command == "GET" else self.read_body(query)
        code, answer = self.server.answer(self.command, url.path, body)
        content = json.dumps(answer).encode()
        with contextlib.suppress(ConnectionError):  # Some tests interrupt gcloud.
            self.send_response(code)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            if code == 503:  # Without this header, gcloud backs off for half a minute.
                self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass
