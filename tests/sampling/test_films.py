"""Morphs, and the files that they go in."""

import io
import sys

import av
import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from PIL import Image, ImageSequence

from jaxgan.display import films, pictures
from jaxgan.sampling import morphing
from tests import runs


def decoded(content):
    with av.open(io.BytesIO(content)) as film:
        (stream,) = film.streams
        frames = [frame.to_ndarray(format="rgb24") for frame in film.decode(stream)]
        return np.array(frames), (stream.codec_context.name, stream.pix_fmt, stream.average_rate)


def test_a_morph_glides_from_class_to_class_and_closes_its_loop(load, icons):
    model = load(icons)
    stops = model.latents(7, [0, 1, 2])
    frames = np.array(list(model.morph(stops, seconds=2, fps=30)), int)
    np.testing.assert_array_equal(frames[::20], model.render(stops).images)
    steps = abs(frames - np.roll(frames, 1, axis=0)).mean(axis=(1, 2, 3))
    assert steps.max() < 0.15 * abs(frames[0] - frames[20]).mean()
    dissolve = (frames[0] + frames[20]) / 2
    assert abs(frames[10] - dissolve).mean() > 1


@hypothesis.given(st.integers(0, 99), st.integers(0, 99), st.floats(0, 1, width=32))
def test_noise_on_the_way_is_as_long_as_at_the_stops(first, second, progress):
    start, end = (np.random.default_rng(seed).normal(size=(1, 16)) for seed in (first, second))
    lengths = sorted(map(np.linalg.norm, (start, end)))
    mixed = morphing.between(start, end, np.array([progress]))
    assert lengths[0] - 1e-6 <= np.linalg.norm(mixed) <= lengths[1] + 1e-6


def test_an_mp4_has_the_length_and_rate_asked_for(load, grey, tmp_path):
    flags = "--seeds", "1-3", "--seconds", 1.5, "--fps", 12, "--out", "film.mp4"
    assert runs.run_command("sample", grey, *flags) == 0
    content = (tmp_path / "film.mp4").read_bytes()
    frames, kind = decoded(content)
    assert kind == ("h264", "yuv420p", 12)
    assert content.index(b"moov") < content.index(b"mdat")
    model = load(grey)
    stops = model.render(model.latents("1-3")).images.astype(int)
    assert frames.shape == (18, 32, 32, 3)
    errors = abs(frames[::6, None] - stops).mean(axis=(2, 3, 4))
    assert errors.argmin(axis=1).tolist() == [0, 1, 2] and errors.diagonal().max() < 3


def test_an_mp4_keeps_colours_shows_white_for_clear_and_evens_its_sides():
    frame = np.zeros((33, 63, 4), np.uint8)
    frame[:, :32] = 200, 40, 90, 255
    frames, _ = decoded(films.encode([frame] * 2, ".mp4", 25))
    assert frames.shape == (2, 34, 64, 3)
    np.testing.assert_allclose(frames[0, 8, [8, 56]], [(200, 40, 90), (255, 255, 255)], atol=4)


def test_without_the_encoder_the_error_says_how_to_install_it(load, grey, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "av", None)
    assert runs.run_command("sample", grey, "--seeds", "1,2", "--out", "film.mp4") == 2
    assert "pip install '.[video]'" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".gif", ".webp"])
def test_a_loop_keeps_its_length_and_leaves_no_trail(suffix):
    frames = np.full((6, 8, 12, 4), 3, np.uint8)  # Nearly clear, as a generator's background is.
    for number, frame in enumerate(frames):
        frame[:, 2 * number : 2 * number + 2] = 255, 0, 0, 255
    milliseconds = 0
    loop = Image.open(io.BytesIO(films.encode(frames, suffix, 30, lossless=True)))
    for frame, shown in zip(frames, ImageSequence.Iterator(loop), strict=True):
        seen = pictures.on_white(np.asarray(shown.convert("RGBA")))
        np.testing.assert_allclose(seen, pictures.on_white(frame), atol=3)
        assert np.asarray(shown.convert("RGBA"))[..., 3].min() <= 3
        milliseconds += shown.info["duration"]
    assert milliseconds == 200


def test_a_gif_has_no_pale_fringe():
    frame = np.zeros((8, 8, 4), np.uint8)
    frame[..., 0], frame[..., 3] = 200, np.linspace(0, 255, 8)
    shown = np.asarray(Image.open(io.BytesIO(films.encode([frame], ".gif", 25))).convert("RGBA"))
    assert (shown[:, 4:] == (200, 0, 0, 255)).all() and not shown[:, :4, 3].any()
