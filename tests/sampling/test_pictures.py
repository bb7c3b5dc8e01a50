"""Names and transparency in grids."""

import numpy as np
import pytest

from jaxgan.display import lettering, pictures


def test_names_that_the_font_lacks_become_numbers_with_a_key(caplog):
    names = ["dress", "robe d'e\u0301te\u0301", "платье", "ドレス", "فستان", "caf\udce9"]
    drawn = lettering.legible(names, range(10, 16))
    assert drawn == ["dress", "robe d'été", "платье", "#13", "#14", "#15"]
    assert r"#13 is ドレス, #14 is فستان, #15 is caf\udce9" in caplog.text


@pytest.mark.parametrize("names", ["éè", "жф", "αβ"])
def test_letters_are_not_drawn_as_one_box(names):
    first, second = (np.asarray(pictures.name_strip([name], 20, 20)) for name in names)
    assert not np.array_equal(first, second)


def test_a_grid_of_clear_images_is_clear_but_for_its_names():
    sheet = pictures.grid(np.zeros((4, 20, 10, 4), np.uint8), 2, ["a", "b"])
    names, cells = sheet[:, :-22], sheet[:, -22:]
    assert names[..., 3].min() == 255 and names[..., :3].min() < 100
    assert cells[..., 3].max() == 0
