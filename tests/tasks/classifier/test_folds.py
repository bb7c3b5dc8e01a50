"""Folds, out-of-fold predictions and ensembles, with a small backbone."""

import flax.linen as nn
import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import jaxgan
from jaxgan.registry import BACKBONES
from jaxgan.tasks.holdout import fold_numbers
from tests.runs import logged, run_command
from tests.tasks.classifier.samples import COLOURS, tiny_config, write_swatches
from tests.tasks.classifier.test_workflow import train


class Corner(nn.Module):
    """Its features change with a mirror and with the size."""

    def __call__(self, x, train):
        return x[:, 1, 1]


@hypothesis.given(st.lists(st.integers(0, 3), min_size=5, max_size=60), st.integers(2, 5))
def test_each_class_is_dealt_out_evenly(labels, folds):
    labels = np.array(labels)
    numbers = fold_numbers(labels, np.arange(len(labels)), folds)
    for own in (numbers, *(numbers[labels == each] for each in set(labels))):
        assert np.ptp(np.bincount(own, minlength=folds)) <= 1


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    source = write_swatches(folder / "swatches", 8)
    changes = {"model.backbone": "corner", "model.weights": "none", "model.freeze": "none"}
    changes |= {"steps": 4, "checkpoint_every": 2, "data.folds": 2, "rate.ramp_epochs": 0.0}
    changes |= {"augment.mixup": 0.2, "augment.cutmix": 1.0, "class_weights": "balanced"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BACKBONES, "added", {})
        jaxgan.register_backbone("corner")(lambda spec: Corner())
        configs = [tiny_config(source, **changes, **{"data.fold": fold}) for fold in range(2)]
        yield source, [train(config, folder / f"fold{config.data.fold}") for config in configs]


def chances(models, source, folder, *flags):
    flags = ["--out", folder / "out.csv", "--columns=probabilities", *flags]
    assert run_command("predict", *models, source, *flags) == 0
    return np.loadtxt(folder / "out.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))


def test_an_ensemble_is_the_mean_and_out_of_fold_is_the_model_that_lacked_the_image(
    folds, tmp_path
):
    source, models = folds
    assert [logged(each, "eval/examples")[4] for each in models] == [12, 12]
    alone = np.stack([chances([each], source, tmp_path, "--step=last") for each in models])
    assert np.abs(alone[0] - alone[1]).max() > 1e-4
    together = chances(models, source, tmp_path, "--step=last")
    np.testing.assert_allclose(together, alone.mean(axis=0), atol=1e-6)
    own = alone[fold_numbers(np.repeat(range(len(COLOURS)), 8), np.arange(24), 2), np.arange(24)]
    np.testing.assert_allclose(chances(models, source, tmp_path, "--out_of_fold"), own, atol=1e-6)
    last = [line.rpartition(",")[2] for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert last == ["true_label", *np.repeat(list(COLOURS), 8)]


def test_out_of_fold_keeps_to_the_last_step_since_the_fold_chose_the_best(folds, tmp_path, capsys):
    source, models = folds
    chances(models, source, tmp_path, "--out_of_fold")
    assert capsys.readouterr().err.count("its last.") == 2
    chances(models, source, tmp_path)
    assert capsys.readouterr().err.count("the best by eval/macro_f1") == 2


@pytest.mark.parametrize("flag", ["--flip", "--image_size=48", "--step=2"])
def test_each_flag_changes_the_prediction(folds, tmp_path, flag):
    source, models = folds
    plain, changed = (chances(models[:1], source, tmp_path, *flags) for flags in ([], [flag]))
    assert np.abs(plain - changed).max() > 1e-4


def test_out_of_fold_needs_every_fold_and_the_training_images(folds, tmp_path, capsys):
    source, models = folds
    flags = ["--out_of_fold", "--out", tmp_path / "out.csv"]
    assert run_command("predict", models[0], source, *flags) == 2
    assert "none has config.data.fold=1" in capsys.readouterr().err
    assert run_command("predict", *models, write_swatches(tmp_path / "other", 9), *flags) == 2
    assert "was trained on other images" in capsys.readouterr().err
