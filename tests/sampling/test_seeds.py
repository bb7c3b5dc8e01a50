"""A seed and a class give one picture, in every kind of output."""

import pathlib
import zipfile

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from PIL import Image

import jaxgan
from jaxgan.display import pictures
from jaxgan.sampling.latents import parse_numbers
from tests import runs


def sample(model, out, *flags):
    assert runs.run_command("sample", model, "--out", out, *flags) == 0
    return out


def read(path):
    return np.atleast_3d(Image.open(path))


def cell(sheet, row, column, left=0):
    return sheet[row * 26 :, left + column * 18 :][:24, :16]


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in pathlib.Path(folder).rglob("*.png"))


def test_a_seed_gives_one_picture_whatever_else_is_asked_for(load, icons):
    z = np.random.RandomState(41).randn(1, 8)
    (wanted,) = pictures.to_uint8(load(icons).generate(z, ["пёс"]))
    chosen = "--classes", "пёс", "--seeds"
    found = [
        read(sample(icons, "one.png", *chosen, "41")),
        cell(read(sample(icons, "sheet.png", *chosen, "7,40-43", "--columns", 2)), 1, 0),
        np.load(sample(icons, "many.npz", *chosen, "100-199,41"))["images"][100],
        read(sample(icons, "folder", *chosen, "7,40-43") + "/seed0041.png"),
        read(sample(icons, "paired", "--classes", "0,1", "--seeds", "7,41") + "/seed0041.png"),
        read(sample(icons, "frames", *chosen, "7,41", "--seconds", 0.4) + "/frame00005.png"),
        read(sample(icons, "film.webp", *chosen, "41,7", "--seconds", 0.4)),
        read(sample(icons, "table.png", "--seeds", "7,41", "--view", "classes"))[26:50, -16:],
    ]
    visible = wanted[..., 3] > 0  # A WebP drops the colours of the rest.
    for picture in found:
        np.testing.assert_array_equal(picture[visible], wanted[visible])
    assert names_in("folder") == [f"seed{seed:04d}.png" for seed in (7, 40, 41, 42, 43)]
    assert len(names_in("frames")) == 10


def test_without_classes_a_seed_keeps_its_own(load, icons):
    with np.load(sample(icons, "many.npz", "--seeds", "5,3,4,5")) as file:
        assert file["labels"].tolist() == [2, 0, 1, 2]
        np.testing.assert_array_equal(file["images"][2], read(sample(icons, "a.png", "--seeds", 4)))


def test_one_seed_in_several_classes_gets_a_folder_for_each(load, icons):
    sample(icons, "out", "--seeds", 7, "--classes", "cat,2")
    assert names_in("out") == ["cat/seed0007.png", "鳥/seed0007.png"]


def test_a_png_says_how_to_draw_it_again(load, icons, grey):
    sample(icons, "out", "--seeds", "4294967295,8", "--classes", "鳥", "--truncation", 0.5)
    text = Image.open("out/seed4294967295.png").text
    assert text == {"seed": "4294967295", "class": "鳥", "truncation": "0.5"}
    flags = "--seeds", text["seed"], "--classes", text["class"], "--truncation", text["truncation"]
    again = read(sample(icons, "again.png", *flags))
    np.testing.assert_array_equal(again, read("out/seed4294967295.png"))
    assert Image.open(sample(grey, "sheet.png", "--seeds", "3,1-2")).text == {"seed": "3,1,2"}


def test_a_single_picture_has_no_name_on_it(load, icons):
    alone = read(sample(icons, "one.png", "--count", 1, "--seed", 3))
    np.testing.assert_array_equal(alone, load(icons).sample(1, seed=3).images[0])


def test_captions_tell_seeds_apart_and_leave_the_pictures_alone(load, grey):
    sheet = read(sample(grey, "sheet.png", "--seeds", "7,8,7", "--columns", 3, "--show_seeds"))
    first, second, third = (sheet[:, 34 * column :][:, :32] for column in range(3))
    np.testing.assert_array_equal(first[:32], read(sample(grey, "one.png", "--seeds", 7)))
    np.testing.assert_array_equal(first, third)
    assert first[32:].min() < 100 and not np.array_equal(first[32:], second[32:])


def test_a_liked_picture_can_be_checked_against_the_training_images(load, grey):
    model = load(grey)
    np.savez("real.npz", images=model.render(model.latents("5-9")).images)
    flags = "--seeds", 7, "--view", "neighbours", "--source", "real.npz", "--size", 96
    row = read(sample(grey, "near.png", *flags))[:96]
    np.testing.assert_array_equal(row[:, :96], read(sample(grey, "7.png", *flags[:2], *flags[-2:])))
    np.testing.assert_array_equal(row[:, 98:194], row[:, :96])


def test_latents_keep_their_class_by_name(load, icons):
    z = load(icons).latents([7]).values
    jaxgan.Latents(z, np.array([0]), ["鳥", "cat"]).save("found.npz")
    sample(icons, "out", "--latents", "found.npz", "--seeds", 7, "--classes", "鳥")
    np.testing.assert_array_equal(read("out/latent0000.png"), read("out/seed0007.png"))


@hypothesis.given(st.lists(st.tuples(st.integers(0, 2**32 - 9), st.integers(0, 8)), min_size=1))
def test_a_list_of_seeds_is_read_in_order(ranges):
    text = ", ".join(f"{first}-{first + more}" if more else str(first) for first, more in ranges)
    assert parse_numbers(text) == [first + n for first, more in ranges for n in range(more + 1)]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("x.png --seeds 9-3", "Cannot read '9-3' among the seeds"),
        ("x.png --seeds 1,,2", "Cannot read ''"),
        ("x.png --seeds=", "Cannot read ''"),
        ("x.png --seeds=-1", "from 0 to 4294967295"),
        ("x.png --seeds 4294967296", "from 0 to 4294967295"),
        ("x.npz --seeds 0-4000000000", "limit of 100,000 seeds"),
        ("x.png --seeds 1 --seed 2", "--seed has no meaning"),
        ("x.png --seeds 1 --count 2", "--count has no meaning"),
        ("x.png --seeds 1 --seconds 2", "a .png is no film"),
        ("x.gif --seeds 1 --show_seeds", "--show_seeds has no meaning"),
        ("x.gif --seconds 2", "neither --seeds nor --latents"),
        ("folder --seeds 1 --psi 0.7", "For this model, use --truncation"),
        ("x.png --seeds 1 --mix 2", "Only a StyleGAN2"),
        ("x.png --seeds 1 --mix_slots 2", "--mix is not given"),
        ("x.png --view classes", "takes --seeds"),
        ("x.mp4 --seeds 1-9 --seconds 0.2", "makes 5 frames, but this film needs from 9"),
        ("x.mp4 --seeds 1,2 --seconds nan", "needs from 2 to 100,000"),
        ("x.mp4 --seeds 1,2 --fps 0", "--fps is 0"),
        ("x.gif --seeds 1,2 --fps 60", "A GIF plays at up to --fps 50"),
        ("x.png --latents missing.npz", "There are no latents at"),
    ],
)
def test_mistakes(load, icons, tmp_path, capsys, flags, words):
    assert runs.run_command("sample", icons, "--out", *flags.split()) == 2
    assert words in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"images": np.zeros(3)}, "has no array z or w"),
        ({"z": np.zeros(8)}, "must be (N, z_dim)"),
        ({"z": np.zeros((1, 9)), "labels": [0]}, "shape (9,), but this model's are (8,)"),
        ({"w": np.zeros((1, 6, 8)), "labels": [0]}, "Use the model that they were made for"),
        ({"z": np.full((1, 8), np.nan)}, "finite numbers"),
        ({"z": np.zeros((1, 8))}, "has no labels"),
        ({"z": np.zeros((1, 8)), "labels": [0, 1]}, "must be (1,)"),
        ({"z": np.zeros((1, 8)), "labels": [0], "class_names": ["hat"]}, "no class 'hat'"),
        ({"z": np.array([{}])}, "not a whole .npz of plain arrays"),
    ],
)
def test_latents_that_do_not_fit(load, icons, capsys, arrays, words):
    np.savez("latents.npz", **arrays)
    assert runs.run_command("sample", icons, "--latents", "latents.npz", "--out", "x.png") == 2
    assert words in capsys.readouterr().err


def test_latents_are_not_written_over(load, icons, capsys):
    load(icons).latents([1]).save("latents.npz")
    assert runs.run_command("sample", icons, "--latents", ".", "--out", "latents.npz") == 2
    assert "is an input" in capsys.readouterr().err


def test_size_reaches_every_kind_of_output(load, icons):
    flags = "--size", 48, "--seeds"
    wanted = Image.open(sample(icons, "small.png", "--seeds", 4)).resize((32, 48))
    with zipfile.ZipFile(sample(icons, "all.zip", *flags, "3-5")) as archive:
        zipped = read(archive.open("seed0004.png"))
    sheet = read(sample(icons, "sheet.png", *flags, "3-5", "--gap", 0, "--columns", 3))
    found = [zipped, sheet[:, 32:64], read(sample(icons, "one.png", *flags, 4))]
    found.append(np.load(sample(icons, "many.npz", *flags, "3-5"))["images"][1])
    found.append(read(sample(icons, "frames", *flags, "4,3", "--seconds", 0.1) + "/frame00000.png"))
    for picture in found:
        np.testing.assert_array_equal(picture, wanted)
    assert sheet.shape == (48, 96, 4)
    grid = Image.open(sample(icons, "set.jpg", "--count=6", "--columns=2", "--gap=5", "--size=48"))
    assert (grid.format, grid.size) == ("JPEG", (2 * 32 + 5, 3 * 48 + 10))
    sample(icons, "jpegs", "--per-class", 1, "--format", "jpg")
    assert Image.open("jpegs/cat/0000000.jpg").format == "JPEG"


@pytest.mark.parametrize(
    ("out", "flag"),
    [("a.zip", "--gap=0"), ("a.png", "--format=jpg"), ("a.png", "--source=x"), ("a.png", "--new")],
)
def test_a_flag_that_would_be_ignored_is_refused(load, icons, capsys, out, flag):
    assert runs.run_command("sample", icons, "--out", out, flag) == 2
    assert f"{flag.partition('=')[0]} has no meaning" in capsys.readouterr().err


def test_the_sample_that_copies_leads_the_sheet_of_neighbours(load, icons):
    copied = read(sample(icons, "copy.png", "--seeds", 23))
    noise = np.random.default_rng(0).integers(256, size=(5, *copied.shape), dtype=np.uint8)
    np.savez("real.npz", images=[*noise, copied])
    flags = "--seeds", "0-39", "--view", "neighbours", "--source", "real.npz", "--size", 120
    sheet = read(sample(icons, "near.png", *flags))
    np.testing.assert_array_equal(sheet[:120, :80], Image.open("copy.png").resize((80, 120)))
    assert 12 * 120 < len(sheet) < 12 * 160
