"""Cloud Storage on loopback, in memory, for the real TensorFlow, TensorStore and gcsfs clients.

    with FakeGcs(tmp_path) as gcs:
        gcs.upload_folder(photos, "gs://bucket/photos")
        gcs.fail(503, times=2, path="photos")
        subprocess.run(command, env=gcs.environment())
        with gcs.client() as client:  # One process for many calls.
            result = client.submit(module_level_function, "gs://bucket/photos").result()
        assert "config.json" in gcs.names("gs://bucket/run")

The clients read their settings once, as they load, so they belong in a subprocess. TensorFlow's
hosts are fixed: it comes here through `https_proxy`, and the tunnel ends here. Nothing is
forwarded.
"""

import base64
import concurrent.futures
import dataclasses
import datetime
import email
import functools
import hashlib
import http
import itertools
import json
import multiprocessing
import os
import pathlib
import re
import threading
import time
import urllib.parse

import google_crc32c

from tests import fake_gcs_http, offline

ACCOUNT = "trainer@project.iam.gserviceaccount.com"
DROP = "drop"  # In place of a status: half of the reply is sent, and the connection closed.


@dataclasses.dataclass
class Blob:
    content: bytes
    generation: int
    updated: str

    @functools.cached_property
    def hashes(self):
        return _hashes(self.content)


@functools.lru_cache(maxsize=32)  # Benchmarks store one large content under many names.
def _hashes(content):
    return {
        "md5Hash": base64.b64encode(hashlib.md5(content).digest()).decode(),
        "crc32c": base64.b64encode(google_crc32c.value(content).to_bytes(4)).decode(),
    }


@dataclasses.dataclass
class Fault:
    status: int | str
    times: float
    path: str
    permission: str
    hits: int = 0


class Refusal(Exception):
    """Carries a status and a message."""


class FakeGcs:
    def __init__(self, folder, buckets=("bucket",), page_size=1000):
        """`folder` takes the certificate."""
        self.buckets = {name: {} for name in buckets}
        self.page_size = page_size
        self.downloads = []  # (object name, bytes sent)
        self.requests = 0  # Of every kind.
        self.latency = 0.0  # Seconds added to each.
        self.pages_continued = 0
        self._faults, self._uploads = [], {}
        self._lock = threading.RLock()
        self._numbers = itertools.count(1)
        self._certificate = pathlib.Path(folder) / "fake-gcs.pem"
        self._server = fake_gcs_http.Server(self.answer, self._certificate)
        self.address = f"127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def environment(self):
        """The whole environment for a subprocess, with every cloud client aimed here."""
        return {
            **os.environ,
            **offline.cloud_variables(self.address),
            "CURL_CA_BUNDLE": str(self._certificate),
            "GCS_RETRY_CONFIG_INIT_DELAY_TIME_US": "1000",
            "GCS_RETRY_CONFIG_MAX_RETRIES": "4",
            "JAXGAN_RETRY_SECONDS": "0.01",
        }

    def client(self):
        """An executor whose one process has `environment()` before it imports any client."""
        context = multiprocessing.get_context("spawn")
        return concurrent.futures.ProcessPoolExecutor(1, context, _enter, (self.environment(),))

    def put(self, url, content):
        bucket, _, name = url.removeprefix("gs://").partition("/")
        now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")[:-3] + "Z"
        with self._lock:
            self.buckets[bucket][name] = Blob(bytes(content), next(self._numbers), now)

    def upload_folder(self, folder, url):
        for path in pathlib.Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{url}/{path.relative_to(folder)}", path.read_bytes())

    def get(self, url):
        bucket, _, name = url.removeprefix("gs://").partition("/")
        return self.buckets[bucket][name].content

    def names(self, url):
        """The objects below a folder, relative to it."""
        bucket, _, prefix = f"{url}/".removeprefix("gs://").partition("/")
        with self._lock:
            return sorted(n[len(prefix) :] for n in self.buckets[bucket] if n.startswith(prefix))

    def fail(self, status, times=float("inf"), path="", permission=""):
        """Fails requests whose "BUCKET/NAME" and needed permission contain these patterns.

        Returns the fault, whose `hits` counts the requests that it met.
        """
        self._faults.append(Fault(status, times, path, permission))
        return self._faults[-1]

    def recover(self):
        """Ends all faults."""
        self._faults.clear()

    def answer(self, method, target, headers, body):
        """Status, headers, body, and whether to drop the connection half way."""
        url = urllib.parse.urlsplit(target)
        query = dict(urllib.parse.parse_qsl(url.query))
        time.sleep(self.latency)
        with self._lock:
            self.requests += 1
            self._drop = False
            try:
                status, extra, reply = self._route(method, url.path, query, headers, body)
            except Refusal as refusal:
                status, message = refusal.args
                error = {"code": status, "message": message, "errors": [{"message": message}]}
                extra, reply = {}, {"error": error}
            if isinstance(reply, dict):
                extra, reply = {"Content-Type": "application/json"}, json.dumps(reply).encode()
            return status, extra, reply, self._drop

    def _route(self, method, path, query, headers, body):
        if path.startswith("/batch/"):
            return self._batch(headers, body)
        if "upload_id" in query:
            return self._continue_upload(query["upload_id"], headers, body)
        api = re.fullmatch(r"(/upload|/download)?/storage/v1/b/([^/]+)(/o)?(?:/(.*))?", path)
        if not api:
            bucket, _, name = urllib.parse.unquote(path[1:]).partition("/")
            return self._download(bucket, name, query, headers)
        bucket, (name, _, copy) = api[2], re.split(r"(/rewriteTo/b/|$)", api[4] or "", maxsplit=1)
        name = urllib.parse.unquote(name)
        if api[1] == "/upload":
            return self._upload(bucket, query, headers, body)
        if not api[3]:
            self._admit(bucket, "", "buckets.get")
            return 200, {}, {"kind": "storage#bucket", "name": bucket, "location": "US"}
        if not name:
            return 200, {}, self._list(bucket, query)
        if method == "DELETE":
            self._blob(bucket, name, query, "objects.delete")
            del self.buckets[bucket][name]
            return 204, {}, b""
        if copy:
            content = self._blob(bucket, name, {}, "objects.get").content
            to_bucket, to_name = map(urllib.parse.unquote, copy.split("/o/", 1))
            return 200, {}, {"done": True, "resource": self._store(to_bucket, to_name, {}, content)}
        if query.get("alt") == "media":
            return self._download(bucket, name, query, headers)
        self._blob(bucket, name, query, "objects.get")
        return 200, {}, self._resource(bucket, name)

    def _admit(self, bucket, name, permission):
        for fault in self._faults:
            applies = re.search(fault.path, f"{bucket}/{name}") and fault.permission in permission
            if applies and fault.hits < fault.times:
                fault.hits += 1
                if fault.status == DROP:
                    self._drop = True
                    break
                who = "Anonymous caller" if fault.status == 401 else ACCOUNT
                denied = f"{who} does not have storage.{permission.split()[0]} access."
                raise Refusal(fault.status, denied if fault.status in (401, 403) else "Try again.")
        if bucket not in self.buckets:
            raise Refusal(404, "The specified bucket does not exist.")

    def _blob(self, bucket, name, query, permission):
        self._admit(bucket, name, permission)
        if name not in self.buckets[bucket]:
            raise Refusal(404, f"No such object: {bucket}/{name}")
        self._check_generation(bucket, name, query)
        return self.buckets[bucket][name]

    def _check_generation(self, bucket, name, query):
        blob = self.buckets[bucket].get(name)
        generation = str(blob.generation if blob else 0)
        if query.get("ifGenerationMatch", generation) != generation:
            raise Refusal(412, "Precondition failed.")
        if query.get("ifGenerationNotMatch") == generation:
            raise Refusal(304, "Not modified.")

    def _resource(self, bucket, name):
        blob = self.buckets[bucket][name]
        return {
            "kind": "storage#object",
            "bucket": bucket,
            "name": name,
            "size": str(len(blob.content)),
            "generation": str(blob.generation),
            "metageneration": "1",
            "timeCreated": blob.updated,
            "updated": blob.updated,
            **blob.hashes,
        }

    def _list(self, bucket, query):
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        self._admit(bucket, prefix, "objects.list")
        self.pages_continued += "pageToken" in query
        entries = {}  # To whether it is a folder.
        for name in self.buckets[bucket]:
            in_range = query.get("startOffset", "") <= name < query.get("endOffset", "\U0010ffff")
            if name.startswith(prefix) and in_range:
                head, slash, _ = name[len(prefix) :].partition(delimiter or "\0")
                entries[prefix + head + slash] = bool(slash)
        rest = sorted(
            entry for entry in entries if entry > query.get("pageToken", "").replace("|", "/")
        )
        page = rest[: min(self.page_size, int(query.get("maxResults", self.page_size)))]
        reply = {
            "items": [self._resource(bucket, entry) for entry in page if not entries[entry]],
            "prefixes": [entry for entry in page if entries[entry]],
            "nextPageToken": page[-1].replace("/", "|") if len(rest) > len(page) else "",
        }
        return {"kind": "storage#objects"} | {key: value for key, value in reply.items() if value}

    def _download(self, bucket, name, query, headers):
        blob = self._blob(bucket, name, query, "objects.get media")
        content, size, status = blob.content, len(blob.content), 200
        extra = {"x-goog-generation": blob.generation, "x-goog-metageneration": 1}
        if wanted := re.fullmatch(r"bytes=(\d*)-(\d*)", headers.get("Range", "")):
            first = int(wanted[1]) if wanted[1] else max(0, size - int(wanted[2]))
            end = min(size, int(wanted[2]) + 1) if wanted[1] and wanted[2] else size
            if first >= size:
                raise Refusal(416, "The requested range cannot be satisfied.")
            content, status = memoryview(content)[first:end], 206
            extra["Content-Range"] = f"bytes {first}-{end - 1}/{size}"
        self.downloads.append((name, len(content)))
        return status, extra, content

    def _store(self, bucket, name, query, content):
        self._admit(bucket, name, "objects.create")
        self._check_generation(bucket, name, query)
        self.put(f"gs://{bucket}/{name}", content)
        return self._resource(bucket, name)

    def _upload(self, bucket, query, headers, body):
        if query["uploadType"] == "resumable":
            name = query.get("name") or json.loads(body)["name"]
            self._admit(bucket, name, "objects.create")
            upload = str(next(self._numbers))
            self._uploads[upload] = (bucket, name, query, bytearray())
            place = f"http://{self.address}/upload/storage/v1/b/{bucket}/o?upload_id={upload}"
            return 200, {"Location": place}, b""
        if query["uploadType"] == "multipart":
            boundary = (
                b"--" + re.search(r'boundary="?([^";]+)', headers["Content-Type"])[1].encode()
            )
            described, content = (
                re.split(rb"\r?\n\r?\n", part, maxsplit=1)[1] for part in body.split(boundary)[1:3]
            )
            body = content.removesuffix(b"\r\n" if described.endswith(b"\r\n") else b"\n")
            query = {"name": json.loads(described)["name"]} | query
        return 200, {}, self._store(bucket, query["name"], query, body)

    def _continue_upload(self, upload, headers, body):
        bucket, name, query, content = self._uploads[upload]
        span = re.fullmatch(r"bytes (\d+)?\S*/(\d+|\*)", headers.get("Content-Range", "bytes 0-/0"))
        if span[1]:
            content[int(span[1]) :] = body
        if span[2] == "*" or len(content) < int(span[2]):
            return 308, {"Range": f"bytes=0-{len(content) - 1}"} if content else {}, b""
        return 200, {}, self._store(bucket, name, query, content)

    def _batch(self, headers, body):
        start = f"Content-Type: {headers['Content-Type']}\n\n".encode()
        reply = ""
        for part in email.message_from_bytes(start + body).get_payload():
            method, target = part.get_payload().split()[:2]
            status, _, content, _ = self.answer(method, target, {}, b"")
            identity = "<response-" + part["Content-ID"][1:]
            head = f"Content-Type: application/http\r\nContent-ID: {identity}"
            line = f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}"
            reply += f"--batch\r\n{head}\r\n\r\n{line}\r\n\r\n{content.decode()}\r\n"
        kind = {"Content-Type": "multipart/mixed; boundary=batch"}
        return 200, kind, f"{reply}--batch--\r\n".encode()


def _enter(environment):
    os.environ.update(environment)
