"""The lock, the prefetcher and the checksums, each alone."""

import itertools
import json
import queue
import shutil
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath
from orbax.checkpoint._src.path.step import _StandardNameFormat

import jaxgan
from jaxgan.errors import Unavailable
from jaxgan.io import files, storage_errors
from jaxgan.training.prefetch import Prefetcher
from jaxgan.training.workdir import arrays, locking
from jaxgan.training.workdir.checkpoints import Checkpoints
from tests import runs

NO_DNS = (
    "Error executing an HTTP request: libcurl code 6 meaning 'Could not resolve hostname', error "
    "details: Could not resolve host: storage.googleapis.com\n\t when reading gs://bucket/a"
)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setenv("JAXGAN_RETRY_SECONDS", "0")
    monkeypatch.setattr(locking, "HEARTBEAT_SECONDS", 0.01)


def take(batches, count):
    with Prefetcher(batches, 5, runs.first_devices(1), depth=2) as prefetcher:
        return [int(prefetcher.next({})["number"][0]) for _ in range(count)]


def test_data_that_ends_is_an_error_that_names_the_batch():
    with pytest.raises(jaxgan.UserError, match="ended before batch 7"):
        take(lambda start: ({"number": np.array([n])} for n in range(start, 7)), 3)


def test_the_feed_goes_on_after_an_outage_and_gives_up_on_a_lasting_one():
    def batches(start):
        for number in itertools.count(start):
            if number == 7 and next(failures, False):
                raise RuntimeError(NO_DNS)
            yield {"number": np.array([number])}

    failures = iter([True] * 3)
    assert take(batches, 5) == [5, 6, 7, 8, 9]
    failures = itertools.repeat(True)
    with pytest.raises(Unavailable, match="gs://bucket"), storage_errors.explained():
        take(batches, 5)


def test_the_feed_closes_the_data_in_its_own_thread():
    def batches():
        try:
            yield from itertools.repeat({"number": np.array([1])})
        finally:
            closed_by.put(threading.current_thread())

    closed_by, stream = queue.Queue(), batches()
    take(lambda start: stream, 2)
    assert closed_by.get(timeout=60) is not threading.current_thread()


def test_an_outage_under_another_error_is_still_an_outage():
    from gcsfs.retry import HttpError

    overflow = RuntimeError("libcurl code 23 meaning 'Failed writing received data to disk'")
    busy = HttpError({"code": 503, "message": "Try again."})
    for cause in (RuntimeError(NO_DNS), overflow, busy):
        wrapped = jaxgan.UserError("The file is damaged.")
        wrapped.__cause__ = cause
        assert isinstance(storage_errors.explain(wrapped), Unavailable)
    assert storage_errors.explain(HttpError({"code": 400, "message": "Bad."})) is None


def test_a_refused_read_is_not_blamed_on_the_workdir(train, tmp_path, monkeypatch):
    def batches(data, start):
        raise PermissionError(13, "Permission denied", "/data")

    monkeypatch.setattr("jaxgan.tasks.language.corpus.TrainingText.batches", batches)
    with pytest.raises(PermissionError):
        train(tmp_path)


def test_a_trainer_that_lost_its_lock_saves_nothing_and_leaves_the_new_lock(tmp_path):
    workdir, other = epath.Path(tmp_path), {"machine": "other", "process": 1, "id": "theirs"}
    with (
        locking._heartbeat(workdir) as check,
        Checkpoints(workdir, 1, check) as checkpoints,
        pytest.raises(jaxgan.UserError),
    ):
        for _ in range(6000):  # A heartbeat that is under way may still overwrite it.
            files.write_json(workdir / ".claim", other)
            time.sleep(0.01)
            check()
    for call in (checkpoints.check, lambda: checkpoints.save(1, {"x": np.ones(2)})):
        with pytest.raises(jaxgan.UserError, match=r"Another trainer \(process 1 on other\)"):
            call()
    assert not any(checkpoints.folder.iterdir())
    assert json.loads((workdir / ".claim").read_text()) == other


def test_a_step_may_be_deleted_while_the_steps_are_listed(finished, monkeypatch):
    find_all = _StandardNameFormat.find_all

    def find_and_delete(*arguments):
        found = list(find_all(*arguments))
        shutil.rmtree(finished / "checkpoints/4", ignore_errors=True)
        return iter(found)

    monkeypatch.setattr(_StandardNameFormat, "find_all", find_and_delete)
    with Checkpoints(epath.Path(finished)) as checkpoints:
        assert checkpoints.steps()[-2:] == [8, 12]


@pytest.mark.parametrize("on_devices", [False, True])
def test_a_state_of_any_types_is_checked_saved_and_restored(tmp_path, monkeypatch, on_devices):
    monkeypatch.setattr(arrays, "_is_on_accelerator", lambda array: on_devices)
    devices, values = runs.first_devices(2), np.random.default_rng(0).normal(0, 50, (2, 3))
    types = ["bfloat16", "float16", "float32", "int8", "int32", "bool"]
    state = devices.scatter({name: values.astype(jnp.dtype(name)) for name in types})
    state |= devices.replicate({"scalar": np.float32(-1.5), "flag": np.True_})
    with Checkpoints(epath.Path(tmp_path), keep=1) as checkpoints:
        checkpoints.save(1, state)
        checkpoints.wait()
        runs.assert_identical(checkpoints.restore(1, state), jax.device_get(state))
        released = values.astype(np.float32).view(np.uint32).sum(dtype=np.uint32)
        assert checkpoints.metadata(1)["checksums"]["float32"] == released
        with pytest.raises(jaxgan.Diverged, match="bfloat16 is not finite"):
            checkpoints.save(2, state | {"bfloat16": state["bfloat16"].at[1, 2].set(jnp.inf)})
