"""metrics.jsonl under any order of writes, and the claim on a workdir."""

import concurrent.futures
import contextlib
import math
from unittest import mock

import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st

import jaxgan
from jaxgan.io import files
from jaxgan.training.workdir import locking
from jaxgan.training.workdir.jsonl import JsonlWriter
from tests import runs

EVENTS = st.tuples(st.sampled_from(["loss", "eval/loss", "rewind"]), st.integers(1, 5))


def writer_in(folder, like_a_bucket):
    with mock.patch.object(files, "is_remote", return_value=like_a_bucket):
        return JsonlWriter(epath.Path(folder))


@pytest.mark.parametrize("like_a_bucket", [False, True])
@given(events=st.lists(EVENTS, min_size=1))
def test_the_latest_value_of_each_key_stands_once(tmp_path_factory, like_a_bucket, events):
    folder = tmp_path_factory.mktemp("journal")
    journal, wanted = writer_in(folder, like_a_bucket), {}
    for value, (key, step) in enumerate(events):
        if key == "rewind":
            journal.rewind(step)
            wanted = {place: old for place, old in wanted.items() if place[0] <= step}
        else:
            journal.add(step, {key: value}, may_repeat=True)
            wanted[step, key] = value
    journal.flush()
    rows = runs.logged(folder)
    assert {(r["step"], key): r[key] for r in rows for key in r if key != "step"} == wanted


def test_the_bytes_written_grow_with_the_rows(tmp_path, monkeypatch):
    rewritten, write_bytes = [], files.write_bytes
    monkeypatch.setattr(files, "write_bytes", lambda *a: rewritten.append(a) or write_bytes(*a))
    trainer, evaluator = JsonlWriter(epath.Path(tmp_path)), JsonlWriter(epath.Path(tmp_path))
    for step in range(1, 50):
        trainer.add(step, {"loss": 1})
        evaluator.add(step, {"eval/loss": 2}, may_repeat=True)
    assert not rewritten
    trainer.add(7, {"eval/loss": 3}, may_repeat=True)
    evaluator.add(7, {"eval/loss": 4}, may_repeat=True)
    assert runs.logged(tmp_path, "eval/loss") == dict.fromkeys(range(1, 50), 2) | {7: 4}


def test_a_score_is_not_appended_to_a_line_that_a_kill_cut_short(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"step": 1, "loss": 1}\n{"step": 2, "lo')
    JsonlWriter(epath.Path(tmp_path)).add(1, {"eval/loss": 2}, may_repeat=True)
    assert runs.logged(tmp_path) == [{"step": 1, "loss": 1}, {"step": 1, "eval/loss": 2}]


def test_an_upload_mends_the_rows_that_the_other_job_s_upload_lost(tmp_path):
    journal = writer_in(tmp_path, like_a_bucket=True)
    journal.add(1, {"loss": 1})
    journal.flush()
    (tmp_path / "metrics.jsonl").write_text('{"step": 1, "eval/loss": 2}\n')
    journal.add(2, {"loss": 3})
    journal.flush()
    assert runs.logged(tmp_path, "loss") == {1: 1, 2: 3}
    assert runs.logged(tmp_path, "eval/loss") == {1: 2}


def test_a_non_finite_value_stays_valid_json(tmp_path):
    JsonlWriter(epath.Path(tmp_path)).add(1, {"eval/kid_error": math.nan})
    assert (tmp_path / "metrics.jsonl").read_text() == '{"step": 1, "eval/kid_error": null}\n'


@pytest.fixture(params=["_file_lock", "_heartbeat"])
def claimed(request, monkeypatch):
    monkeypatch.setattr(locking, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(locking, "STALE_SECONDS", 1.0)
    return getattr(locking, request.param)


def test_a_live_claim_refuses_a_second_trainer_until_it_ends(claimed, tmp_path):
    workdir = epath.Path(tmp_path)
    with claimed(workdir), pytest.raises(jaxgan.UserError, match=r"Another trainer \(process \d+"):
        claimed(workdir).__enter__()
    with claimed(workdir):
        assert (workdir / ".claim").exists()


def test_the_claim_of_a_lost_machine_lapses(claimed, tmp_path):
    files.write_json(tmp_path / ".claim", {"machine": "preempted", "process": 1, "id": "old"})
    with claimed(epath.Path(tmp_path)):
        assert "preempted" not in (tmp_path / ".claim").read_text()


def test_of_trainers_that_start_together_exactly_one_gets_the_claim(claimed, tmp_path):
    with contextlib.ExitStack() as held, concurrent.futures.ThreadPoolExecutor(6) as pool:
        tries = [pool.submit(held.enter_context, claimed(epath.Path(tmp_path))) for _ in range(6)]
        errors = [each.exception() for each in tries]
    assert [type(each) for each in errors if each] == [jaxgan.UserError] * 5
