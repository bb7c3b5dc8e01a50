"""The global batch at a step depends on the seed, the step and the data, and on nothing else."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxgan.data import batches, order
from jaxgan.data.decoding import Preprocess
from jaxgan.errors import UserError
from tests.data import samples

counts = st.integers(1, 700)
run_lengths = st.integers(1, 64)
seeds = st.integers(0, 2**32 - 1)
host_counts = st.sampled_from([1, 2, 3, 4, 8])
BATCH = 24


def global_batches(count, run_length, seed, *, start=0, steps=12, hosts=1):
    shares = []
    for host in range(hosts):
        windows = order.training_windows(
            count,
            batch_size=BATCH,
            run_length=run_length,
            seed=seed,
            start=start,
            host=host,
            hosts=hosts,
        )
        shares.append(list(itertools.islice(order.regroup(windows, BATCH // hosts), steps)))
    return np.concatenate(shares, axis=1)


@given(counts, run_lengths, seeds)
def test_every_example_is_seen_once_in_each_epoch(count, run_length, seed):
    stream = global_batches(count, run_length, seed, steps=3 * count // BATCH + 1).ravel()
    for epoch in stream[: 3 * count].reshape(3, count):
        assert sorted(epoch) == list(range(count))


@given(counts, run_lengths, seeds, host_counts, st.integers(0, 10**6), st.integers(1, 11))
def test_neither_restarts_nor_hosts_change_a_batch(count, run_length, seed, hosts, start, done):
    unbroken = global_batches(count, run_length, seed, start=start)
    resumed = global_batches(
        count, run_length, seed, start=start + done, steps=12 - done, hosts=hosts
    )
    np.testing.assert_array_equal(resumed, unbroken[done:])


@given(run_lengths, seeds)
def test_seeds_and_epochs_differ(run_length, seed):
    first, second = global_batches(240, run_length, seed, steps=20).reshape(2, 240)
    other = global_batches(240, run_length, seed ^ 1, steps=10).ravel()
    assert (first == second).mean() < 0.3
    assert (first == other).mean() < 0.3


@given(counts, host_counts)
def test_evaluation_counts_each_example_once_in_equally_many_batches(count, hosts):
    shares = [
        order.evaluation_rows(count, batch_size=BATCH, host=host, hosts=hosts)
        for host in range(hosts)
    ]
    by_batch = zip(*shares, strict=True)
    assert np.concatenate([rows for each in by_batch for rows in each]).tolist() == [*range(count)]


def test_the_order_is_the_same_in_every_release():
    """A checkpoint holds only a step, so a change here would alter resumed runs."""
    assert global_batches(100, 4, 7, start=1000)[0, :8].tolist() == [90, 10, 94, 55, 36, 49, 46, 79]


LAYOUTS = {
    "one file": ([300], False),
    "15 files": ([1, 39, *[20] * 13], False),
    "sorted by class": ([60] * 5, True),
}


@pytest.fixture(scope="module", params=LAYOUTS)
def records(request, tmp_path_factory):
    sizes, is_sorted = LAYOUTS[request.param]
    labels = np.arange(300) // 60
    rows = samples.labelled(labels if is_sorted else np.random.RandomState(0).permutation(labels))
    return samples.open_source(samples.write_shards(tmp_path_factory.mktemp("order"), rows, sizes))


def test_32_hosts_resume_at_step_1000000_with_the_batches_of_one(records):
    start = 1_000_000 - 3
    whole = samples.training_numbers(records, 12, batch_size=32, start=start)
    shares = [
        samples.training_numbers(records, 9, batch_size=32, start=start + 3, host=host, hosts=32)
        for host in range(32)
    ]
    assert np.concatenate(shares, axis=1).tolist() == whole[3:]


def test_an_epoch_has_each_image_once_with_its_label_and_classes_are_mixed(records):
    stream = batches.training_batches(records, samples.AS_STORED, batch_size=30, seed=1)
    seen = []
    for batch in itertools.islice(stream, 10):
        numbers = samples.numbers_in(batch["image"])
        np.testing.assert_array_equal(batch["label"], records.labels[numbers])
        assert np.bincount(batch["label"]).max() < 15
        seen += numbers
    assert sorted(seen) == list(range(300))


def test_a_late_start_reads_only_what_this_host_trains_on(records, monkeypatch):
    asked, read = [], records.reader.read
    monkeypatch.setattr(records.reader, "read", lambda at: asked.extend(at.tolist()) or read(at))
    options = {"batch_size": 32, "start": 1_000_000, "host": 1, "hosts": 4}
    samples.training_numbers(records, 1, **options)
    early = list(asked)
    monkeypatch.undo()
    trained = np.ravel(samples.training_numbers(records, len(early) // 8 + 1, **options))
    assert early
    assert sorted(early) == sorted(trained[: len(early)])


def test_evaluation_pads_and_masks(records):
    seen = []
    for host in range(4):
        share = list(
            batches.evaluation_batches(
                records, samples.AS_STORED, batch_size=128, host=host, hosts=4
            )
        )
        assert [batch["image"].shape for batch in share] == [(32, 8, 8, 3)] * 3
        for batch in share:
            numbers = samples.numbers_in(batch["image"][batch["mask"]])
            np.testing.assert_array_equal(batch["label"][batch["mask"]], records.labels[numbers])
            seen += numbers
    assert sorted(seen) == list(range(300))


def test_how_records_are_cut_into_files_does_not_matter(tmp_path):
    rows = samples.labelled([0, 1, 2] * 20)
    one = samples.open_source(samples.write_shards(tmp_path / "one", rows, [60]))
    many = samples.open_source(samples.write_shards(tmp_path / "many", rows, [7, 50, 3]))
    assert one.fingerprint == many.fingerprint
    read = [samples.training_numbers(each, 20, batch_size=4) for each in (one, many)]
    assert read[0] == read[1]


def test_images_kept_in_memory_give_the_same_batches_and_are_read_once(records, monkeypatch):
    part, options = records.subset(range(10, 290)), {"batch_size": 32, "host": 1, "hosts": 2}
    wanted = samples.training_numbers(part, 30, **options)
    asked, read = [], records.reader.read
    monkeypatch.setattr(records.reader, "read", lambda at: asked.extend(at.tolist()) or read(at))
    assert samples.training_numbers(part, 30, in_memory=True, **options) == wanted
    assert sorted(asked) == list(range(10, 290))


def test_too_many_images_to_keep_in_memory_are_refused(records):
    large = Preprocess(4096, 3)
    with pytest.raises(UserError, match="14.1 GiB of memory at 4096 px.*in_memory=false"):
        next(batches.training_batches(records, large, batch_size=4, seed=0, in_memory=True))
