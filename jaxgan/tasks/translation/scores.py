"""Scoring a translator on held-out pictures: how like the targets, and how true to each input."""

import functools
from collections.abc import Iterator

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxgan import interruption
from jaxgan.data.batches import evaluation_batches
from jaxgan.data.images.image_source import ImageSource, spread
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sides import Sides
from jaxgan.devices import host_rank
from jaxgan.errors import UserError
from jaxgan.metrics import fidelity
from jaxgan.metrics.generative.scorer import Scorer, Scores
from jaxgan.tasks.base import Evaluator, Report, Weights
from jaxgan.tasks.translation.fakes import FORWARD, as_floats, of_direction
from jaxgan.tasks.translation.networks import stride_of
from jaxgan.tasks.translation.tiling import Translator

_ROWS_PER_DEVICE = 4
_THUMBNAIL = 16
_LEAST_RANK = 0.65  # A result that ignores its input has 0.5.


class Scoring:
    def __init__(
        self, config: ConfigDict, held_out: Sides, channels: tuple[int, int], translator: Translator
    ) -> None:
        """`channels` are those of the generator's inputs and of its results."""
        self._paired, self._translator, self._devices = (
            config.data.paired,
            translator,
            translator.devices,
        )
        chosen = spread(len(held_out.inputs), config.eval.samples)
        self._inputs = held_out.inputs.subset(chosen)
        self._targets = held_out.targets.subset(chosen) if self._paired else held_out.targets
        self._as_input, self._as_target = (Preprocess.of(config.data, each) for each in channels)
        if any(
            side % (stride := stride_of(translator.generator)) for side in self._as_input.shape[:2]
        ):
            raise UserError(
                f"The generator needs config.data.image_size to be a multiple of {stride}."
            )
        self._rows = self._devices.round_up(
            config.eval.batch_size or _ROWS_PER_DEVICE * self._devices.count
        )
        self._scorer = None
        if config.eval.features != "none":
            settings = ConfigDict(config.eval.to_dict() | {"batch_size": self._rows})
            self._scorer = Scorer(settings, self._targets, self._as_target, self._devices)

    def evaluator(self) -> Evaluator:
        reference = f"{self._targets.describe()}, from {len(self._inputs):,} held-out inputs"
        if not self._scorer:
            return Evaluator(self._report, "eval/psnr", True, reference)
        return Evaluator(
            self._report, self._scorer.goal, False, reference, self._scorer.keep_statistics_in
        )

    def _report(self, weights: Weights) -> Report:
        weights, count = of_direction(weights, FORWARD), len(self._inputs)
        by_batch: list[dict[str, np.ndarray]] = []

        def results() -> Iterator[jax.Array]:
            wanted = self._read(self._targets if self._paired else self._inputs, self._as_target)
            for inputs, like in zip(self._read(self._inputs, self._as_input), wanted, strict=True):
                interruption.check()
                pixels = self._translator.to_pixels(weights, inputs)
                by_batch.append(self._devices.fetch(_compare(pixels, like)))
                yield as_floats(pixels)

        scores = self._scorer.score(results(), count) if self._scorer else Scores({}, {})
        for _ in () if self._scorer else results():
            pass
        rows = {
            key: np.concatenate([each[key] for each in by_batch])[:count] for key in by_batch[0]
        }
        scalars = {
            f"eval/{key}": float(rows[key].mean()) for key in ("psnr", "ssim") if self._paired
        }
        if self._scorer:
            goal = self._scorer.goal
            scalars[goal] = scores.scalars[goal]
            if not self._paired:
                scalars[f"{goal}_of_inputs"] = self._counterparts.scalars[goal]
        if scores.features is None:
            kept, rank = _nearness(rows["thumbnails"], rows["wanted_thumbnails"])
        else:
            kept, rank = _nearness(scores.features, self._counterparts.features)
        scalars |= {"eval/content_kept": kept, "eval/content_rank": rank}
        method = {
            "eval/inputs_fingerprint": self._inputs.fingerprint,
            "eval/preprocess": self._as_target.identity,
        }
        method |= {"eval/real_fingerprint": self._targets.fingerprint}
        alarm = (
            f"The results hardly follow their inputs: each is nearer to its own "
            f"{'target' if self._paired else 'input'} than to another only {rank:.0%} of the time."
        )
        return Report(
            scalars | scores.scalars,
            {},
            method | scores.details,
            alarm=alarm * (rank < _LEAST_RANK),
        )

    @functools.cached_property
    def _counterparts(self) -> Scores:
        """Of what each result should be nearest to: its target, or if it has none its input."""
        assert self._scorer
        return self._scorer.score_source(self._targets if self._paired else self._inputs)

    def _read(self, source: ImageSource, preprocess: Preprocess) -> Iterator[jax.Array]:
        layout = {"batch_size": self._rows, "host": host_rank(), "hosts": jax.process_count()}
        for batch in evaluation_batches(source, preprocess, **layout):
            yield self._devices.put(batch["image"])


@jax.jit
def _compare(pixels: jax.Array, wanted: jax.Array) -> dict[str, jax.Array]:
    def thumbnails(images: jax.Array) -> jax.Array:
        shape = len(images), _THUMBNAIL, _THUMBNAIL
        small = jax.image.resize(images.mean(axis=-1), shape, "linear").reshape(len(images), -1)
        return small - small.mean(axis=1, keepdims=True)

    return {
        "psnr": fidelity.psnr(pixels, wanted),
        "ssim": fidelity.ssim(pixels, wanted),
        "thumbnails": thumbnails(pixels),
        "wanted_thumbnails": thumbnails(wanted),
    }


def _nearness(results: np.ndarray, wanted: np.ndarray | None) -> tuple[float, float]:
    """By cosine: how often a result is nearest to its own row, and nearer to it than another."""
    assert wanted is not None
    a, b = (
        x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-6) for x in (results, wanted)
    )
    cosines = a @ b.T
    own = np.diagonal(cosines)[:, None]
    ties = (cosines == own).sum(axis=1) - 1
    beaten = (cosines < own).sum(axis=1) + ties / 2
    return float(np.mean(beaten == len(a) - 1)), float(beaten.mean() / (len(a) - 1))
