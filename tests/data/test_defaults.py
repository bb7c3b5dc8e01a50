"""No default changes a user's images unasked, or without a word."""

import numpy as np
import pytest

import jaxgan
from jaxgan.data.images.resizing import Preprocess
from tests import runs
from tests.data.samples import encode, write_files, write_folder

SPRITE = np.random.default_rng(0).integers(2, size=(16, 16, 3), dtype=np.uint8) * 255


@pytest.mark.parametrize("name", ["sagan.py", "wgan.py", "biggan.py", "stylegan2.py", "r3gan.py"])
def test_fine_stripes_do_not_alias(name):
    cloth = np.tile(np.array([0, 255], np.uint8), (1000, 500))
    config = jaxgan.load_config(name, {"data.source": "photos"})
    assert Preprocess.of(config.data, 1)(encode(cloth)).std() < 5


def test_published_recipes_keep_their_resize_and_their_mirroring():
    assert jaxgan.load_config("sagan.py").data.resize == "tfgan"
    assert jaxgan.load_config("classifier.py").augment.flip
    for name in ("classifier.py", "classifier.py:quick", "classifier.py:accurate"):
        config = jaxgan.load_config(name, {"data.source": "signs"})
        assert not (config.augment.flip or config.eval.flip)


def test_enlarging_is_said_and_can_keep_a_sprites_colours(tmp_path):
    write_files(tmp_path, {"imp.png": encode(SPRITE)})
    (notice,) = jaxgan.inspect(tmp_path, image_size=32)["notices"]
    assert "enlarged up to 2 times" in notice and "resize=nearest" in notice
    sharp = Preprocess(32, 3, "nearest")(encode(SPRITE))
    np.testing.assert_array_equal(sharp, SPRITE.repeat(2, axis=0).repeat(2, axis=1))


def check(tmp_path, source):
    flags = runs.flags(runs.LEAN | {"data.source": source, "augment.flip": True})
    return runs.run_command(
        "train", "--config=sagan.py:quick", "--check", f"--workdir={tmp_path}/run", *flags
    )


def test_a_pack_that_is_smaller_than_the_model_is_refused(tmp_path, capsys):
    jaxgan.pack(write_folder(tmp_path / "photos"), tmp_path / "pack", 8, quiet=True)
    assert check(tmp_path, tmp_path / "pack") == 2
    assert "packed at 8 px" in capsys.readouterr().err


def test_the_opening_lines_say_each_thing_once(tmp_path, capsys):
    photos = write_files(write_folder(tmp_path / "set/train").parent, {"notes.docx": b"PK"})
    write_files(photos, {f"test/{n}.png": encode(SPRITE // (n + 1)) for n in range(3)})
    assert check(tmp_path, photos) == 0
    said = capsys.readouterr().err
    assert [said.count(x) for x in ("notes.docx", "enlarged", "Augmenting by mirroring")] == [1] * 3
