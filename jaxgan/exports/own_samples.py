"""`jaxgan sample` for a character LSTM, and for the model of a user's own task."""

import inspect
import io
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxgan.display import pictures
from jaxgan.errors import UserError
from jaxgan.exports.sample_files import check_destination
from jaxgan.io import outputs
from jaxgan.tasks.base import Model, Samples
from jaxgan.training.cluster import hosts


def write_own_samples(model: Model, out: str | None, flags: Mapping[str, Any]) -> None:
    """Calls `model.sample` with the flags that were given. Every host takes part."""
    task = f"The task {model.task.config.task!r}"
    if not (sample := getattr(model, "sample", None)):
        raise UserError(f"{task} draws nothing: its model has no `sample` method.")
    signature = inspect.signature(sample)
    for flag, value in flags.items():
        try:
            signature.bind_partial(**{flag: value})
        except TypeError:
            raise UserError(f"{task} has no use for --{flag}.") from None
    if out:
        check_destination(out, model)
    drawn = sample(**flags)
    if not isinstance(drawn, str | Samples):
        raise UserError(f"{task} must sample jaxgan.Samples or text, not {type(drawn).__name__}.")
    content = drawn.encode() if isinstance(drawn, str) else _encode(drawn, out or "")
    if hosts.is_first() and out:
        outputs.write_file(out, content)
    elif hosts.is_first():
        sys.stdout.buffer.write(content + b"\n")  # Whatever the locale.


def _encode(samples: Samples, out: str) -> bytes:
    images = np.asarray(samples.images)
    if images.dtype != np.uint8 or images.ndim != 4:
        raise UserError(
            f"The sampled images are {images.dtype} of shape {images.shape}, but must be uint8 "
            "[count, height, width, channels]."
        )
    if out.lower().endswith(".png"):
        return pictures.encode_png(pictures.grid(images))
    if not out.lower().endswith(".npz"):
        raise UserError("Say where the images go: --out must name a .png or an .npz file.")
    np.savez(buffer := io.BytesIO(), images=images, labels=samples.labels)
    return buffer.getvalue()
