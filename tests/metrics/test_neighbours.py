import numpy as np
import pytest

from jaxgan.data.images.resizing import Preprocess
from jaxgan.errors import UserError
from jaxgan.metrics.generative.neighbours import nearest
from tests.metrics import seeded

TRAINING = seeded.images(23, 8)


@pytest.mark.parametrize(("batch_size", "count"), [(64, 1), (5, 3), (2, 23)])
def test_agrees_with_comparing_every_pair(batch_size, count, source_of):
    # The black query would match the padding of the last batch best of all.
    queries = np.concatenate([seeded.images(5, 8, seed=1), TRAINING[-1:], 0 * TRAINING[:1]])
    images, distances = nearest(
        queries, source_of(TRAINING), Preprocess(8, 3), count, batch_size=batch_size
    )
    every = np.sqrt(np.square(np.float64(queries)[:, None] - TRAINING).mean(axis=(2, 3, 4)))
    np.testing.assert_array_equal(images, TRAINING[every.argsort()[:, :count]], strict=True)
    np.testing.assert_allclose(distances, np.sort(every)[:, :count])


@pytest.mark.parametrize("count", [0, 24])
def test_an_impossible_count_is_refused(count, source_of):
    with pytest.raises(UserError, match="Ask for 1 to 23"):
        nearest(TRAINING[:1], source_of(TRAINING), Preprocess(8, 3), count)
