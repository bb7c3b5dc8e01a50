"""Statistics of rows that arrive batch by batch, in memory that does not grow with their number."""

import numpy as np
from scipy import special

_BLOCK_ROWS = 1024


class Moments:
    """Mean and covariance, in float64."""

    def __init__(self) -> None:
        self._waiting: list[np.ndarray] = []
        self._count = 0
        self._mean = np.zeros(())
        self._scatter = np.zeros(())

    def add(self, rows: np.ndarray) -> None:
        # A merge passes over the whole matrix however few rows it brings, so gather some first.
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= _BLOCK_ROWS:
            self._merge()

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the covariance with divisor n - 1."""
        if self._waiting:
            self._merge()
        return self._mean, self._scatter / (self._count - 1)

    def _merge(self) -> None:
        """Chan's update: centring each block first avoids the cancellation in E[x²] - E[x]²."""
        block = np.concatenate(self._waiting, dtype=np.float64)
        self._waiting = []
        block_mean = block.mean(axis=0)
        block -= block_mean
        shift = block_mean - self._mean
        share = len(block) / (self._count + len(block))
        scatter = block.T @ block
        scatter += np.outer(shift * (self._count * share), shift)
        scatter += self._scatter
        self._scatter = scatter
        self._mean = self._mean + share * shift
        self._count += len(block)


class InceptionScore:
    """exp(mean KL(p(class | image) ‖ p(class))) over all rows, without splits, in float64."""

    def __init__(self) -> None:
        self._count = 0
        self._entropy = 0.0
        self._probability = np.zeros(())

    def add(self, logits: np.ndarray) -> None:
        probability = special.softmax(logits.astype(np.float64), axis=1)
        self._count += len(logits)
        self._entropy += special.entr(probability).sum()
        self._probability = self._probability + probability.sum(axis=0)

    def result(self) -> float:
        if not self._count:
            return np.nan
        marginal = self._probability / self._count
        return float(np.exp(special.entr(marginal).sum() - self._entropy / self._count))


class RandomRows:
    """A seeded choice of at most `limit` of `count` rows, in random order.

    Sources are often sorted by class, so neither the first rows nor their order would do.
    """

    def __init__(self, count: int, limit: int, seed: int) -> None:
        self._chosen = np.random.default_rng(seed).choice(count, min(count, limit), replace=False)
        self._seen = 0
        self._rows = np.zeros(0)

    def add(self, rows: np.ndarray) -> None:
        if not self._seen:
            self._rows = np.zeros((len(self._chosen), *rows.shape[1:]), rows.dtype)
        position = self._chosen - self._seen
        here = (position >= 0) & (position < len(rows))
        self._rows[here] = rows[position[here]]
        self._seen += len(rows)

    def result(self) -> np.ndarray:
        return self._rows
