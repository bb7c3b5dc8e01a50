import itertools

import hypothesis
import numpy as np
from hypothesis import strategies as st

from jaxgan.data.text.tokens import evaluation_windows, training_windows

IDS = np.arange(30, dtype=np.uint8)  # Each id is its own place.


def sources(count, **options):
    batches = training_windows(IDS, **{"window": 5, "batch_size": 8, "seed": 0, **options})
    return np.stack([batch["source"] for batch in itertools.islice(batches, count)])


def test_targets_are_the_next_characters():
    batch = next(training_windows(IDS, window=5, batch_size=8, seed=0))
    np.testing.assert_array_equal(batch["source"], batch["source"][:, :1] + np.arange(5))
    np.testing.assert_array_equal(batch["target"], batch["source"] + 1)


def test_every_start_is_equally_likely():
    counts = np.bincount(sources(10, batch_size=1000)[..., 0].ravel())
    np.testing.assert_allclose(counts, np.full(25, 400), rtol=0.2)


def test_the_order_follows_from_the_seed_and_the_batch_number():
    np.testing.assert_array_equal(sources(3, start=4), sources(7)[4:])
    assert not np.array_equal(sources(3, seed=1), sources(3))
    assert not np.array_equal(sources(3, seed=1), sources(3, start=1))


def test_the_order_does_not_depend_on_the_number_of_hosts():
    for hosts in (2, 4, 8):
        shares = [sources(3, host=host, hosts=hosts) for host in range(hosts)]
        np.testing.assert_array_equal(np.concatenate(shares, axis=1), sources(3))


@hypothesis.given(st.integers(1, 30), st.integers(1, 12), st.integers(0, 12), st.integers(1, 4))
def test_evaluation_scores_each_character_once_after_its_context(length, span, context, rows):
    scored = []
    for batch in evaluation_windows(
        IDS[:length], opening=-1, span=span, context=context, batch_size=rows
    ):
        assert len(batch["mask"]) == rows
        for row, column in zip(*np.nonzero(batch["mask"]), strict=True):
            place = batch["target"][row, column]
            read = batch["source"][row, : column + 1]
            np.testing.assert_array_equal(read, range(place - len(read), place))
            assert len(read) > min(context, place)
            scored.append(place)
    assert scored == list(range(length))
