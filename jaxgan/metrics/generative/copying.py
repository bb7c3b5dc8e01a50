"""Whether samples copy the training pictures: how near they come, against how near unseen ones do.

A training picture, measured against all the others, stands for an unseen one, so no data has to be
held out. Blurred samples lie near to many pictures at once, and a copy to only one.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan import interruption

MOST_PICTURES = 20_000
MOST_SAMPLES = 1000

_SIDE = 16
_NEARER = 0.5  # A copy lies within this share of the usual distance, and of that to its runner-up.
_ALARMING_SHARE = 0.1  # Of copies, beyond the share among unseen pictures.
_QUERIES_AT_ONCE = 250


def thumbnails(_: object, images: jax.Array) -> dict[str, jax.Array]:
    """An `Encoder`'s function. A colour counts only as far as it shows."""
    values = images.astype(jnp.float32)
    if images.shape[-1] == 4:
        values = values.at[..., :3].multiply(values[..., 3:] / 255)
    shape = (len(images), *(min(side, _SIDE) for side in images.shape[1:3]), images.shape[-1])
    return {"thumbnails": jnp.round(jax.image.resize(values, shape, "linear")).astype(jnp.uint8)}


class Copying:
    def __init__(self, training: np.ndarray) -> None:
        """`training` has the thumbnails of at least three different pictures."""
        self._training = training.reshape(len(training), -1).astype(np.float32) - 128
        some = np.random.default_rng(0).permutation(len(training))[:MOST_SAMPLES]
        nearest, second = self._distances(training[some], leaving_out=some)
        self._usual = max(float(np.median(nearest)), 1.0)
        self._real_share = self._share(nearest, second)

    def score(self, samples: np.ndarray) -> tuple[dict[str, float], str]:
        """The scalars for these thumbnails, and an alarm if they copy."""
        nearest, second = self._distances(samples)
        share = self._share(nearest, second)
        scalars = {"eval/copied": share, "eval/real_copied": self._real_share}
        scalars["eval/nearness"] = float(np.median(nearest)) / self._usual
        alarm = (
            f"The samples copy the data: {share:.0%} of them are near copies of training "
            f"pictures, against {self._real_share:.0%} of unseen pictures."
        )
        return scalars, alarm * (share > self._real_share + _ALARMING_SHARE)

    def _share(self, nearest: np.ndarray, second: np.ndarray) -> float:
        return float(np.mean(nearest < _NEARER * np.minimum(second, self._usual)))

    def _distances(self, queries: np.ndarray, leaving_out: np.ndarray | None = None) -> np.ndarray:
        """To the nearest two training pictures. A mirror image is a copy too."""
        found, lengths = [], np.square(self._training).sum(axis=1)
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            interruption.check()
            rows = slice(start, start + _QUERIES_AT_ONCE)
            some = queries[rows].astype(np.float32) - 128
            plain, mirrored = (each.reshape(len(some), -1) for each in (some, some[:, :, ::-1]))
            products = np.maximum(plain @ self._training.T, mirrored @ self._training.T)
            squares = np.square(plain).sum(axis=1, keepdims=True) + lengths - 2 * products
            if leaving_out is not None:
                squares[np.arange(len(some)), leaving_out[rows]] = np.inf
            found.append(np.partition(squares, 1, axis=1)[:, :2])
        return np.sqrt(np.concatenate(found).clip(0)).T
