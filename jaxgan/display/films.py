"""Encoding uint8 frames as an MP4, a GIF or a WebP."""

import fractions
import io
import itertools
import pathlib
import tempfile
from collections.abc import Iterable

import numpy as np

from jaxgan.display import pictures
from jaxgan.errors import UserError

SUFFIXES = (".mp4", ".gif", ".webp")
# BT.601's matrix, which the conversion from RGB uses, with sRGB's primaries and curve. Without
# these tags a player guesses, and shifts the colours.
_COLOUR_TAGS = "colormatrix=smpte170m:colorprim=bt709:transfer=iec61966-2-1"


def encode(frames: Iterable[np.ndarray], suffix: str, fps: float, lossless: bool = False) -> bytes:
    """A film of the kind in `SUFFIXES`. A GIF or a WebP loops, and only a WebP can be lossless."""
    if suffix == ".mp4":
        return _encode_mp4(frames, fps)
    is_gif = suffix == ".gif"
    first, *rest = map(pictures.to_pillow, map(_with_hard_edges, frames) if is_gif else frames)
    # A GIF counts hundredths of a second. Rounding the times, not the gaps, keeps the length.
    tick = 10 if is_gif else 1
    times = tick * np.rint(np.arange(len(rest) + 2) * 1000 / fps / tick).astype(int)
    durations = np.diff(times).tolist()
    options = {"duration": durations if rest else durations[0], "loop": 0, "lossless": lossless}
    if is_gif and first.mode == "RGBA":
        options["disposal"] = 2  # Otherwise earlier frames show through.
    first.save(buffer := io.BytesIO(), suffix[1:], save_all=True, append_images=rest, **options)
    return buffer.getvalue()


def _with_hard_edges(frame: np.ndarray) -> np.ndarray:
    """A GIF's pixel is either clear or opaque. It keeps its own colour, to suit any page."""
    if frame.shape[-1] != 4:
        return frame
    opaque = pictures.with_channels(frame[..., :3], 4)
    return opaque * (frame[..., 3:] >= 128)


def _encode_mp4(frames: Iterable[np.ndarray], fps: float) -> bytes:
    """H.264 in 4:2:0, with its index first, which is what every browser plays."""
    try:
        import av
    except ImportError as error:
        raise UserError(
            "An MP4 needs the `video` extra: run pip install '.[video]' in jaxgan's checkout, or "
            "pip install av. A .gif or a .webp needs nothing more."
        ) from error
    rgb = map(_even_rgb, frames)
    first = next(rgb)
    with tempfile.TemporaryDirectory() as folder:  # Moving the index reopens the file by name.
        path = pathlib.Path(folder, "film.mp4")
        with av.open(str(path), "w", options={"movflags": "faststart"}) as film:
            rate = fractions.Fraction(fps).limit_denominator(1001)
            stream = film.add_stream("libx264", rate, {"crf": "16", "x264-params": _COLOUR_TAGS})
            stream.height, stream.width, stream.pix_fmt = *first.shape[:2], "yuv420p"
            for frame in itertools.chain([first], rgb):
                film.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            film.mux(stream.encode())
        return path.read_bytes()


def _even_rgb(frame: np.ndarray) -> np.ndarray:
    """4:2:0 needs even sides, so an odd one repeats its last row or column."""
    height, width, _ = frame.shape
    rgb = pictures.with_channels(pictures.on_white(frame), 3)
    return np.pad(rgb, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
