"""Logs, exports and workdirs on gs://, through the real clients and a loopback server."""

import json
import logging
import sys
import threading
import time

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import jaxgan
from jaxgan import environment
from jaxgan.errors import UserError
from jaxgan.exports import exporting
from jaxgan.io import files
from jaxgan.tasks.base import Report
from jaxgan.training.workdir import guard, reporting
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.manifest import Manifest
from tests import runs
from tests.fake_gcs import FakeGcs

_open = {}  # In the client's process, between calls.


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with FakeGcs(tmp_path_factory.mktemp("gcs")) as gcs, gcs.client() as client:
        client.submit(environment.initialize).result()
        yield gcs, lambda *args: client.submit(*args).result(200)


def start(url, event_file_bytes):
    reporting.UPLOAD_SECONDS, reporting.EVENT_FILE_BYTES = 0.02, event_file_bytes
    _open["reporter"] = reporting.Reporter(files.absolute(url)).__enter__()


def report(steps, flushes=False):
    for step in steps:
        _open["reporter"].report(step, Report({"loss": step}, texts={"sample": "a"}))
        if flushes:
            _open["reporter"].flush()


def wait_for_a_failed_upload():
    failed, handler = threading.Event(), logging.Handler(logging.WARNING)
    handler.emit = lambda record: failed.set()
    logging.getLogger("jaxgan").addHandler(handler)
    return failed.wait(100)


def flush_fails():
    try:
        _open["reporter"].flush()
    except Exception:
        return True
    return False


def end():
    _open.pop("reporter").__exit__(None, None, None)


def assert_has_steps(gcs, url, folder, steps):
    assert [
        json.loads(line)["loss"] for line in gcs.get(f"{url}/metrics.jsonl").splitlines()
    ] == steps
    assert [name for name in gcs.names(f"{url}/samples") if name] == [
        f"sample_{step:07d}.txt" for step in steps
    ]
    events = [name for name in gcs.names(url) if name.startswith("events")]
    logged = []
    for name in events:
        (folder / name).write_bytes(gcs.get(f"{url}/{name}"))
        found = EventAccumulator(str(folder / name), {"tensors": 0}).Reload()
        logged += [event.step for event in found.Tensors("loss")]
    assert sorted(logged) == steps
    return events


def test_flushes_start_no_event_file_and_download_nothing(bucket, tmp_path):
    (gcs, call), url = bucket, "gs://bucket/steady"
    call(start, url, 2**22)
    call(report, range(1, 9), True)
    call(end)
    assert len(assert_has_steps(gcs, url, tmp_path, list(range(1, 9)))) == 1
    assert len([name for name in gcs.names(f"{url}/previews") if name]) == 1
    assert not [name for name, _ in gcs.downloads if name.startswith("steady")]


def test_an_outage_loses_no_log_and_a_full_event_file_is_closed(bucket, tmp_path):
    (gcs, call), url = bucket, "gs://bucket/outage"
    call(start, url, 1)
    gcs.fail(503)
    call(report, [1, 2])
    assert call(wait_for_a_failed_upload)
    call(report, [3])
    assert call(flush_fails)
    gcs.recover()
    assert not call(flush_fails)
    deadline = time.monotonic() + 100
    while not any(name.startswith("events") for name in gcs.names(url)):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    call(report, [4])
    call(end)
    assert len(assert_has_steps(gcs, url, tmp_path, [1, 2, 3, 4])) > 1


def load_without_data(url):
    text = jaxgan.load(url).sample("the", length=4)
    return text, [
        name for name in ("tensorflow", "tensorflow_datasets", "clu") if name in sys.modules
    ]


def export(model, out):
    return exporting.export(model, out)


def test_an_export_in_a_bucket_needs_tensorflow_s_client_and_no_more(bucket, unbroken):
    gcs, call = bucket
    gcs.put("gs://bucket/out[1]/.jaxgan-unfinished", b"")
    gcs.put("gs://bucket/out[1]/variables/variables.index", b"half")
    assert call(export, unbroken, "gs://bucket/out[1]") == 12
    assert [name for name in gcs.names("gs://bucket/out[1]") if name] == [
        "README.md",
        "config.json",
        "model.safetensors",
    ]
    with gcs.client() as fresh:
        text, loaded = fresh.submit(load_without_data, "gs://bucket/out[1]").result(200)
    assert text == jaxgan.load(unbroken).sample("the", length=4)
    assert loaded == ["tensorflow"]


def save_and_restore(url):
    state = {"a": np.arange(3000, dtype=np.float32)}
    with Checkpoints(files.absolute(url), keep=1) as checkpoints:
        checkpoints.save(1, state)
        checkpoints.wait()
        return checkpoints.restore(1, state)["a"][-1]


def test_a_checkpoint_in_a_bucket_may_have_brackets_in_its_path(bucket):
    assert bucket[1](save_and_restore, "gs://bucket/lr=[0.1,0.2]/run") == 2999


def refusal(url, starts=False):
    workdir, config = files.absolute(url), runs.tiny_lstm("a.txt")
    try:
        guard.accept(workdir, config.data)
    except UserError as error:
        return str(error)
    if starts:
        with Checkpoints(workdir, keep=1):
            Manifest(config, {}).write(workdir)
    return ""


def test_a_workdir_in_a_bucket_must_be_empty_or_the_run_s(bucket):
    (gcs, call), url = bucket, "gs://bucket/preempted"
    for name in (".claim", "compiled/jit_model-cache", "best/checkpoints/"):
        gcs.put(f"{url}/{name}", b"")
    assert not call(refusal, url, True)
    gcs.put(f"{url}/metrics.jsonl", b'{"step": 2, "loss": 1}\n')
    assert not call(refusal, url)
    del gcs.buckets["bucket"]["preempted/checkpoints/"]
    assert "has lost its checkpoints" in call(refusal, url)
    del gcs.buckets["bucket"]["preempted/config.json"]
    assert "it holds metrics.jsonl" in call(refusal, url)
