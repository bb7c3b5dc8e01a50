import csv

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies

from jaxgan.errors import UserError
from jaxgan.tasks.classifier import submission


def round_trip(folder, cells, verbatim=False):
    submission.write_table(folder / "out.csv", [[cell, "0"] for cell in cells], verbatim)
    with (folder / "out.csv").open(newline="", encoding="utf-8") as file:
        return [cell for cell, _ in csv.reader(file)]


def test_ordinary_ids_are_unchanged(tmp_path):
    ids = ["252d840db", "1.2.826.0.1", "007", "-12", "+1.5", "a=b.jpg", 'x, "y"\nz.png', "花/é.jpg"]
    assert round_trip(tmp_path, ids) == ids


def test_formulas_stay_text_unless_verbatim(tmp_path, caplog):
    ids = ["=SUM(A1).jpg", "+1+1", "-2+3.png", "@home.jpg", "\t=1", " =1"]
    assert round_trip(tmp_path, ids) == [f"'{each}" for each in ids]
    assert "--verbatim" in caplog.text
    assert round_trip(tmp_path, ids, verbatim=True) == ids


@hypothesis.given(strategies.lists(strategies.text("=+-@'\",;\r\n\t a1é")))
def test_any_id_comes_back_in_its_own_row(tmp_path_factory, ids):
    cells = round_trip(tmp_path_factory.getbasetemp(), ids)
    for cell, original in zip(cells, ids, strict=True):
        assert cell in (original, f"'{original}")
        assert not cell.startswith(("=", "@"))


def test_probabilities_keep_every_digit_and_repeated_ids_are_told(caplog):
    probabilities = np.array([[1e-9, 1], [0.99999994, 0]], np.float32)
    columns = submission.cells(["x", "y"], "probabilities")(probabilities)
    header, *rows = submission.rows("uid", ["a", "a"], columns)
    assert header == ("uid", "x", "y")
    np.testing.assert_array_equal(np.array([row[1:] for row in rows], np.float32), probabilities)
    assert "more than once" in caplog.text


def test_unfit_destinations_are_refused(tmp_path):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "photo.jpg").touch()
    for name in ("folder.csv", "photo.jpg"):
        with pytest.raises(UserError, match=r"must name a \.csv file"):
            submission.check_destination(str(tmp_path / name))
    with pytest.raises(UserError, match="Cannot write"):
        submission.write_table(tmp_path / "photo.jpg" / "out.csv", [], verbatim=False)
