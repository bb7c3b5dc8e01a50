"""The global batch at a step depends on the seed, the step and the data, and on nothing else."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxgan.data import batches, order
from jaxgan.data.images.resizing import Preprocess
from jaxgan.errors import UserError
from tests.data import samples

counts = st.integers(1, 700)
lengths = st.integers(1, 64)
shuffles = st.builds(order.Shuffle, lengths) | st.builds(order.Shuffle, span_length=lengths)
seeds = st.integers(0, 2**32 - 1)
host_counts = st.sampled_from([1, 2, 3, 4, 8])
BATCH = 24


def global_batches(count, shuffle, seed, *, start=0, steps=12, hosts=1, size=BATCH):
    shares = []
    for host in range(hosts):
        windows = order.training_windows(
            count,
            batch_size=size,
            shuffle=shuffle,
            seed=seed,
            start=start,
            host=host,
            hosts=hosts,
        )
        shares.append(list(itertools.islice(order.regroup(windows, size // hosts), steps)))
    return np.concatenate(shares, axis=1)


@settings(max_examples=200)
@given(counts, shuffles, seeds, st.integers(1, 100))
def test_every_example_is_seen_once_in_each_epoch(count, shuffle, seed, size):
    stream = global_batches(count, shuffle, seed, steps=3 * count // size + 1, size=size).ravel()
    for epoch in stream[: 3 * count].reshape(3, count):
        assert sorted(epoch) == list(range(count))


@given(counts, shuffles, seeds, host_counts, st.integers(0, 10**6), st.integers(1, 11))
def test_neither_restarts_nor_hosts_change_a_batch(count, shuffle, seed, hosts, start, done):
    unbroken = global_batches(count, shuffle, seed, start=start)
    resumed = global_batches(count, shuffle, seed, start=start + done, steps=12 - done, hosts=hosts)
    np.testing.assert_array_equal(resumed, unbroken[done:])


@given(shuffles, seeds)
def test_seeds_and_epochs_differ(shuffle, seed):
    first, second = global_batches(240, shuffle, seed, steps=20).reshape(2, 240)
    other = global_batches(240, shuffle, seed ^ 1, steps=10).ravel()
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
    in_runs = global_batches(100, order.Shuffle(4), 7, start=1000)
    assert in_runs[0, :8].tolist() == [90, 10, 94, 55, 36, 49, 46, 79]
    in_spans = global_batches(1000, order.Shuffle(span_length=20), 7, start=1000)
    assert in_spans[3, :8].tolist() == [461, 462, 201, 202, 211, 212, 257, 258]


@pytest.mark.parametrize("hosts", [1, 8, 32])
def test_imagenet_is_read_in_whole_spans_that_no_two_hosts_share(hosts):
    """In every epoch, although epochs do not end on a batch."""
    count, shuffle = 1_281_167, order.Shuffle(span_length=228)
    options = {"batch_size": 1024, "shuffle": shuffle, "seed": 0, "start": 5000, "hosts": hosts}
    windows = order.training_windows(count, host=hosts - 1, **options)
    read = [np.sort(window) for window in itertools.islice(windows, 400)]
    stretches = sum(1 + (np.diff(window) > 1).sum() for window in read)
    assert sum(map(len, read)) / stretches > 0.95 * 224


LAYOUTS = {
    "small": ([300], False, True),
    "large": ([1, 39, *[20] * 13], False, False),
    "large and sorted by class": ([60] * 5, True, False),
}


@pytest.fixture(scope="module", params=LAYOUTS)
def records(request, tmp_path_factory):
    sizes, is_sorted, small = LAYOUTS[request.param]
    labels = np.arange(300) // 60
    rows = samples.labelled(labels if is_sorted else np.random.RandomState(0).permutation(labels))
    folder = samples.write_shards(tmp_path_factory.mktemp("order"), rows, sizes)
    return samples.open_source(folder) if small else samples.open_as_large(folder)


def test_4_hosts_resume_at_step_1000000_with_the_batches_of_one(records):
    start = 1_000_000 - 3
    whole = samples.training_numbers(records, 12, batch_size=32, start=start)
    shares = [
        samples.training_numbers(records, 9, batch_size=32, start=start + 3, host=host, hosts=4)
        for host in range(4)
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
    one = samples.open_as_large(samples.write_shards(tmp_path / "one", rows, [60]))
    many = samples.open_as_large(samples.write_shards(tmp_path / "many", rows, [7, 50, 3]))
    assert one.fingerprint == many.fingerprint
    read = [samples.training_numbers(each, 20, batch_size=4) for each in (one, many)]
    assert read[0] == read[1]


def test_left_out_records_never_reach_a_batch(records):
    kept = np.flatnonzero(np.random.RandomState(0).rand(300) < 0.8)[:224]
    seen = samples.training_numbers(records.subset(kept), 7, batch_size=32)
    assert sorted(np.ravel(seen)) == kept.tolist()


def test_images_kept_in_memory_give_the_same_batches_and_are_read_once(tmp_path):
    path = samples.write_records(tmp_path / "a.tfrec", samples.labelled([0, 1, 2] * 40))
    part, options = samples.open_as_large(path).subset(range(10, 110)), {"batch_size": 32}
    wanted = samples.training_numbers(part, 30, **options)
    stream = batches.training_batches(part, samples.AS_STORED, seed=0, in_memory=True, **options)
    found = [next(stream)]
    path.unlink()
    found += itertools.islice(stream, 29)
    assert [samples.numbers_in(batch["image"]) for batch in found] == wanted


def test_too_many_images_to_keep_in_memory_are_refused(records):
    large = Preprocess(4096, 3)
    with pytest.raises(UserError, match="14.1 GiB of memory at 4096 px.*in_memory=false"):
        next(batches.training_batches(records, large, batch_size=4, seed=0, in_memory=True))
