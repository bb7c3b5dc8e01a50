"""A trained generator."""

import contextlib

import numpy as np
from etils import epath

from jaxgan.display import progress
from jaxgan.metrics import perceptual
from jaxgan.sampling import morphing, projection
from jaxgan.sampling.classes import Classes
from jaxgan.sampling.latents import Latents
from jaxgan.sampling.rendering import Renderer
from jaxgan.sampling.sampler import Sampler
from jaxgan.tasks.base import Signature, Weights
from jaxgan.tasks.image_task import ImageModel, ImageTask


class GanModel(ImageModel, Sampler):
    def __init__(self, task: ImageTask, weights: Weights, renderer: Renderer) -> None:
        super().__init__(task, weights)
        self.renderer = renderer

    def morph(
        self,
        *stops: Latents,
        seconds: float | None = None,
        fps: float = morphing.FPS,
        psi: float = 1.0,
    ) -> morphing.Film:
        """A film through the latents and back to the first, by default in two seconds for each."""
        return morphing.Film(self, self.join(*stops), seconds, fps, psi)

    def project(
        self,
        image: epath.PathLike | np.ndarray,
        classes: Classes = (),
        *,
        steps: int = projection.STEPS,
        features: str = perceptual.NETWORK,
        weights: epath.PathLike | None = None,
        quiet: bool = False,
    ) -> projection.Projection:
        """Finds the latent of a file or of uint8 pixels, among `classes` (by default, all)."""
        numbers = self.class_numbers(classes)
        with contextlib.nullcontext() if quiet else progress.shown():
            return projection.project(
                self, image, self.task.preprocess, numbers, steps, features, weights
            )

    def signature(self) -> Signature:
        inputs = {"z": (f"batch, {self.z_dim}", np.float32), "labels": ("batch", np.int32)}
        return Signature(self.renderer.apply, inputs)
