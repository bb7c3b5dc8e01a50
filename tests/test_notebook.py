"""The notebook for Kaggle and Colab, in a real kernel. This environment stands in for its own."""

import csv
import sys
import zipfile

import nbclient
import nbformat
import pytest
import safetensors.numpy

from tests import runs
from tests.pretrained.timm_files import timm_tensors
from tests.tasks.classifier.samples import write_competition
from tests.tasks.translation.samples import TINY, blobs, write

pytestmark = pytest.mark.lengthy


def execute(folder, **parameters):
    notebook = nbformat.read(runs.ROOT / "examples/kaggle_colab.ipynb", as_version=4)
    (cell,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    cell.source += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
    # A kernel that had used JAX would hold the TPU.
    notebook.cells.append(nbformat.v4.new_code_cell("assert 'jax' not in sys.modules"))
    return nbclient.execute(notebook, cwd=str(folder))


def test_it_goes_from_the_self_test_to_samples_and_a_submission(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    write_competition(tmp_path / "records")
    for name in ("photo_jpg", "monet_jpg"):
        write(tmp_path / "monet" / name, map(blobs, range(8)), "jpg")
    safetensors.numpy.save_file(timm_tensors("resnet18"), tmp_path / "resnet.safetensors")
    classifier = {"steps": 2, "batch_size": 8, "data.image_size": 32, "model.freeze": "backbone"}
    classifier |= {"model.backbone": "resnet18", "model.weights": "resnet.safetensors"}
    notebook = execute(
        tmp_path,
        ACCELERATOR="cpu",
        ENVIRONMENT=sys.prefix,
        RECORDS="records",
        GAN_FLAGS=runs.flags(runs.TINY_GAN | runs.LEAN | {"steps": 2}),
        CLASSIFIER_FLAGS=runs.flags(classifier),
        MONET="monet",
        MONET_FLAGS=runs.flags(TINY | {"heads.backbone": "", "content.features": 0.0}),
    )
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert "14 passed, 0 failed, 1 skipped" in "".join(output.get("text", "") for output in outputs)
    assert any("image/png" in output.get("data", ()) for output in outputs)
    with (tmp_path / "jaxgan-runs/submission.csv").open() as file:
        assert [row["id"] for row in csv.DictReader(file)] == [f"test{n}" for n in range(12)]
    assert len(zipfile.ZipFile(tmp_path / "jaxgan-runs/images.zip").namelist()) == 8


def test_an_unfilled_first_cell_is_named(tmp_path):
    with pytest.raises(nbclient.exceptions.CellExecutionError, match="ValueError.*Set CHECKOUT"):
        execute(tmp_path, ENVIRONMENT=str(tmp_path))
