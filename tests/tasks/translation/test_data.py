"""Finding a translation's two sides in each layout, and the batches that they give."""

import itertools
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import jaxgan
from jaxgan.tasks.translation import data
from jaxgan.tasks.translation.data import Pictures
from tests import runs
from tests.tasks.translation.samples import TINY, blobs, write, write_pairs

INPUTS = [blobs(n) for n in range(12)]
TARGETS = [255 - each for each in INPUTS]


def opened(source, recipe="pix2pix.py", **keys):
    keys = {f"data.{key}": value for key, value in (keys | {"source": str(source)}).items()}
    return Pictures(jaxgan.load_config(recipe, TINY | {"batch_size": 4} | keys))


def first(pictures, count=3, start=0):
    batches = list(itertools.islice(pictures.batches(start), count))
    return [np.concatenate([batch[key] for batch in batches]).astype(int) for key in data.KEYS]


def in_layout(name, folder):
    if name == "side by side":
        return {"source": write_pairs(folder / "pairs")}
    if name == "side by side, in memory":
        return {"source": write_pairs(folder / "pairs"), "in_memory": True}
    if name == "side by side, packed":
        jaxgan.pack(write_pairs(folder / "pairs"), folder / "pack", image_height=16, image_width=32)
        return {"source": folder / "pack"}
    if name == "two folders":
        return {
            "source": write(folder / "a", INPUTS),
            "target": str(write(folder / "b", TARGETS, "bmp")),
        }
    if name == "a folder and a pack":
        jaxgan.pack(write(folder / "b", TARGETS), folder / "pack", 16)
        return {"source": write(folder / "a", INPUTS), "target": str(folder / "pack")}
    for part, pictures in zip(name.split(), (INPUTS, TARGETS), strict=True):
        write(folder / "set" / part, pictures)
    return {"source": shutil.make_archive(folder / "set", "zip", folder, "set")}


LAYOUTS = ["side by side", "side by side, in memory", "side by side, packed", "two folders"]
LAYOUTS += ["a folder and a pack", "trainA trainB", "A/train B/train", "train_a train_b"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_pair_shares_its_order_its_crop_and_its_mirror(layout, tmp_path):
    pictures = opened(**in_layout(layout, tmp_path))
    inputs, targets = first(pictures)
    assert inputs.shape == (12, 16, 16, 3) and abs(inputs + targets - 255).max() <= 2
    assert len({each.tobytes() for each in inputs}) == 12  # Nine pictures, cropped anew.
    held = {int(each) for each in pictures.held_out.inputs.pictures["hash"]}
    assert len(held) == 3 and held.isdisjoint(pictures.training.inputs.pictures["hash"].tolist())


def test_swapped_sides_may_differ_in_channels_and_in_depth(tmp_path):
    deep = write(tmp_path / "deep", [each[..., 0].astype(np.uint16) * 16 for each in INPUTS])
    keys = {
        "target": str(write(tmp_path / "b", INPUTS)),
        "swap": True,
        "target_pixel_range": "0:4080",
    }
    inputs, targets = first(opened(deep, **keys))
    assert (inputs.shape[-1], targets.shape[-1]) == (3, 1)
    assert abs(inputs[..., :1] - targets).max() <= 1


def test_unpaired_sets_each_have_their_own_order_and_their_test_folders_are_scored(tmp_path):
    for name, seeds in {"trainA": range(9), "trainB": range(9), "testA": range(8, 12)}.items():
        write(tmp_path / name, map(blobs, seeds))
    pictures = opened(tmp_path, "cyclegan.py")
    assert not np.array_equal(*first(pictures))
    assert [*map(len, pictures.training), *map(len, pictures.held_out)] == [9, 9, 3, 9]


def test_batches_are_the_same_after_a_resume_and_on_any_number_of_hosts(tmp_path, monkeypatch):
    pictures = opened(
        write(tmp_path / "a", INPUTS), "cyclegan.py", target=str(write(tmp_path / "b", TARGETS[:7]))
    )
    wanted = first(pictures)
    monkeypatch.setattr(data.jax, "process_count", lambda: 2)
    for host in (0, 1):
        monkeypatch.setattr(data, "host_rank", lambda host=host: host)
        for found, whole in zip(first(pictures, 1, start=2), wanted, strict=True):
            np.testing.assert_array_equal(found, whole[8 + 2 * host : 10 + 2 * host])


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda b: (b / "p3.png").unlink(), "no partner of the same name in .*: p3"),
        (lambda b: shutil.copy(b / "p3.png", b / "extra.png"), "no partner .*: extra"),
        (lambda b: Image.fromarray(blobs(0, 16, 20)).save(b / "p3.png"), "p3.png is 20 x 16"),
        (lambda b: Image.fromarray(blobs(0)).save(b / "p3.jpg"), "several pictures named p3"),
    ],
)
def test_a_picture_without_its_one_partner_of_its_size_stops_the_job(fault, words, tmp_path):
    fault(targets := write(tmp_path / "b", TARGETS))
    with pytest.raises(jaxgan.UserError, match=words):
        opened(write(tmp_path / "a", INPUTS), target=str(targets))


def test_what_is_not_laid_out_as_two_sides_is_refused(tmp_path):
    photos = write(tmp_path / "photos", [blobs(n, 16, 24) for n in range(4)])
    with pytest.raises(jaxgan.UserError, match="24 x 16, so it does not look like two pictures"):
        opened(photos)
    with pytest.raises(jaxgan.UserError, match="no folders trainA and trainB"):
        opened(photos, "cyclegan.py")
    for name in ("trainA", "trainB"):
        write(tmp_path / name, INPUTS)
    with pytest.raises(jaxgan.UserError, match="photos/p0.png"):
        opened(tmp_path, "cyclegan.py")


def test_inspect_shows_which_side_is_the_input(tmp_path, capsys):
    pairs = write(
        tmp_path / "pairs", [np.concatenate([0 * x, 0 * x + 200], axis=1) for x in INPUTS]
    )
    flags = ["--pairs", "--swap", "--json", "--image_size=16", f"--out={tmp_path / 'pairs.png'}"]
    assert runs.run_command("inspect", pairs, *flags) == 0
    assert json.loads(capsys.readouterr().out)["inputs"]["half"] == "right"
    sheet = np.asarray(Image.open(tmp_path / "pairs.png"))
    assert (sheet[4, -4, 0], sheet[-4, -4, 0]) == (200, 0)
