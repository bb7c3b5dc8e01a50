"""The Fréchet and kernel distances between two sets of features, in float64."""

import dataclasses
import functools
import math

import numpy as np

from jaxgan import interruption


@dataclasses.dataclass(frozen=True)
class Gaussian:
    mean: np.ndarray
    covariance: np.ndarray

    @functools.cached_property
    def factor(self) -> np.ndarray:
        """F such that F Fᵀ is the covariance, with one column per direction that has variance."""
        values, vectors = np.linalg.eigh(self.covariance)
        varies = _above_rounding(values)
        return vectors[:, varies] * np.sqrt(values[varies])


def frechet_distance(real: Gaussian, fake: Gaussian) -> float:
    """|m1 - m2|² + tr(C1 + C2 - 2 sqrt(C1 C2)). The work that concerns `real` alone is reused."""
    # Fᵀ C2 F has the eigenvalues of C1 C2 but is symmetric, so they cannot turn complex.
    values = np.linalg.eigvalsh(real.factor.T @ fake.covariance @ real.factor)
    trace_of_root = np.sqrt(values[_above_rounding(values)]).sum()
    spread = np.trace(real.covariance) + np.trace(fake.covariance) - 2 * trace_of_root
    return float(np.square(real.mean - fake.mean).sum() + spread)


def _above_rounding(eigenvalues: np.ndarray) -> np.ndarray:
    return eigenvalues > np.finfo(np.float64).eps * eigenvalues.max(initial=0)


def kernel_distance(
    real: np.ndarray, fake: np.ndarray, block_rows: int = 1024
) -> tuple[float, float]:
    """The unbiased MMD² with a cubic kernel (KID), and its standard error (NaN for one block).

    It is the mean over paired blocks of consecutive rows, so the rows must be in random order.
    """
    fewer, more = sorted((len(real), len(fake)))
    blocks = min(math.ceil(more / block_rows), fewer // 2)
    estimates = list(map(_squared_discrepancy, _cut(real, blocks), _cut(fake, blocks)))
    error = np.std(estimates, ddof=1) / math.sqrt(blocks) if blocks > 1 else math.nan
    return float(np.mean(estimates)), float(error)


def _cut(rows: np.ndarray, blocks: int) -> list[np.ndarray]:
    """Near-equal blocks, with the larger ones last as in TF-GAN."""
    return np.array_split(rows[::-1], blocks)[::-1]


def _squared_discrepancy(real: np.ndarray, fake: np.ndarray) -> float:
    interruption.check()
    real, fake = real.astype(np.float64), fake.astype(np.float64)
    return _mean_within(real) + _mean_within(fake) - 2 * _kernel(real, fake).mean()


def _mean_within(rows: np.ndarray) -> float:
    kernel = _kernel(rows, rows)
    return (kernel.sum() - np.trace(kernel)) / (len(rows) * (len(rows) - 1))


def _kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    linear = left @ right.T / left.shape[1] + 1
    return linear * linear * linear
