import numpy as np
import pytest

from jaxgan.metrics.generative.cache import cached_summary

SUMMARY = {"score": np.array(2.0), "kept": np.arange(12, dtype=np.float32).reshape(3, 4).T}


def assert_gives_summary(folder, compute=SUMMARY.copy):
    np.testing.assert_equal(cached_summary(folder, {"data": "a"}, compute), SUMMARY)


def test_a_damaged_file_never_changes_the_result_and_is_mended(tmp_path, caplog):
    assert_gives_summary(tmp_path)
    [path] = tmp_path.iterdir()
    whole = path.read_bytes()
    cut = [whole[:length] for length in (0, 1, 100, len(whole) - 1)]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in cut + flipped:
        path.write_bytes(damaged)
        assert_gives_summary(tmp_path)
    assert "is damaged" in caplog.text
    assert_gives_summary(tmp_path, compute=lambda: pytest.fail("the file was not mended"))


def test_a_file_made_for_another_key_is_not_used(tmp_path):
    cached_summary(tmp_path, {"data": "b"}, lambda: {"mean": np.zeros(3)})
    [other] = tmp_path.iterdir()
    assert_gives_summary(tmp_path)
    [path] = set(tmp_path.iterdir()) - {other}
    other.replace(path)
    assert_gives_summary(tmp_path)


def test_a_cache_that_cannot_be_written_costs_only_a_warning(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert_gives_summary(tmp_path / "file")
    assert "Cannot keep" in caplog.text
