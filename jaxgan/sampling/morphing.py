"""Films that morph from one latent to the next."""

import functools
import math
from collections.abc import Iterator

import numpy as np
from etils import epath

from jaxgan.display import films, pictures
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import files, outputs
from jaxgan.sampling.latents import Latents
from jaxgan.sampling.sampler import Sampler

FPS = 25
_SECONDS_A_STOP = 2
_MAX_FPS = 120
_MAX_GIF_FPS = 50  # Browsers slow a quicker GIF down to 10.
_MAX_FRAMES = 100_000
_MAX_LOOP_PIXELS = 2**28  # Pillow holds all the frames of a GIF or a WebP.


class Film:
    """A loop through its stops. Iterating draws the uint8 frames, and each stop is one of them."""

    def __init__(
        self,
        model: Sampler,
        stops: Latents,
        seconds: float | None,
        fps: float,
        psi: float,
        layout: pictures.Layout = pictures.AS_THEY_ARE,
    ) -> None:
        seconds = _SECONDS_A_STOP * len(stops) if seconds is None else seconds
        if not 1 <= fps <= _MAX_FPS:
            raise UserError(f"--fps is {fps:g}, but must be from 1 to {_MAX_FPS}.")
        if not len(stops) <= seconds * fps <= _MAX_FRAMES:
            raise UserError(
                f"--seconds {seconds:g} at --fps {fps:g} makes {seconds * fps:,.0f} frames, but "
                f"this film needs from {len(stops):,} to {_MAX_FRAMES:,}."
            )
        self.fps, self._layout = fps, layout
        self._model, self._stops, self._psi = model, stops, psi
        starts = np.arange(len(stops) + 1) * round(seconds * fps) // len(stops)
        lengths = np.diff(starts)
        # For each frame: the stop that it has left, the next one, and how far it has come.
        self._left = np.repeat(np.arange(len(stops)), lengths)
        self._next = (self._left + 1) % len(stops)
        time = (np.arange(starts[-1]) - starts[self._left]) / lengths[self._left]
        self._progress = (time**2 * (3 - 2 * time)).astype(np.float32)  # It lingers at each stop.
        self.labels = stops.labels[np.where(self._progress < 0.5, self._left, self._next)]

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[np.ndarray]:
        # The stops are drawn as ever, since another program might round them differently.
        stops = self._model.stream_latents(self._stops, psi=self._psi)
        stills = (image for batch in stops for image in batch.images)
        frames = (image for batch in self._batches() for image in batch)
        with progress_bar("Drawing", len(self), "frames") as bar:
            for progress, frame in zip(self._progress, frames, strict=True):
                yield self._layout.sized(frame if progress else next(stills))
                bar.update()

    def encode(self, suffix: str) -> bytes:
        if suffix not in films.SUFFIXES:
            raise UserError("The name of a film must end in .mp4, .gif or .webp.")
        if suffix == ".gif" and self.fps > _MAX_GIF_FPS:
            raise UserError(f"A GIF plays at up to --fps {_MAX_GIF_FPS}. Lower it, or use .mp4.")
        most = _MAX_LOOP_PIXELS // math.prod(
            self._layout.shape(self._model.renderer.image_shape)[:2]
        )
        if suffix != ".mp4" and len(self) > most:
            raise UserError(
                f"A {suffix} of this model holds at most {most:,} frames, not {len(self):,}. "
                "Lower --seconds, --fps or --size, or use .mp4."
            )
        return films.encode(self, suffix, self.fps, lossless=True)

    def save(self, path: epath.PathLike, *, overwrite: bool = False) -> None:
        """Writes an .mp4, a .gif or a .webp."""
        outputs.check_file(path, overwrite=overwrite)
        outputs.write_file(path, self.encode(files.absolute(path).suffix.lower()))

    def _batches(self) -> Iterator[np.ndarray]:
        model, labels = self._model, self._stops.labels
        values = (model.styles(self._stops) if model.has_styles else self._stops).values
        changes_class = not model.has_styles and len(set(labels)) > 1

        def inputs(rows: np.ndarray) -> tuple[np.ndarray, ...]:
            left, following, progress = self._left[rows], self._next[rows], self._progress[rows]
            mixed = between(values[left], values[following], progress)
            if changes_class:
                return mixed, labels[left], labels[following], progress
            return mixed, labels[left]

        program = model.renderer.image_program(self._psi, model.has_styles)
        if changes_class:
            program = model.renderer.between_classes
        return map(pictures.to_uint8, model.batches(program, len(self), inputs))


def between(start: np.ndarray, end: np.ndarray, progress: np.ndarray) -> np.ndarray:
    """Styles move in a straight line. Noise keeps its length, which a straight line would cut."""
    share = progress.reshape(-1, *[1] * (start.ndim - 1))
    mixed = start + share * (end - start)
    if start.ndim == 3:
        return mixed
    length = functools.partial(np.linalg.norm, axis=-1, keepdims=True)
    wanted = length(start) + share * (length(end) - length(start))
    return mixed * (wanted / np.maximum(length(mixed), 1e-12))
