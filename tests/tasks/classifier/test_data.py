import logging

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies

from configs.classifier import get_config
from jaxgan.errors import UserError
from jaxgan.settings import classifier as settings
from jaxgan.tasks.classifier.data import LabelledImages
from jaxgan.tasks.holdout import held_out
from tests.tasks.classifier.samples import COLOURS, task_for, tiny_config, write_swatches


def numbered(path, labels, **arrays):
    """Each image is filled with its own index."""
    images = np.arange(len(labels), dtype=np.uint8)[:, None, None].repeat(4, 1).repeat(4, 2)
    images[:, -1] = ord(path.name[0])
    np.savez(path, images=images, labels=labels, **arrays)
    return str(path)


def scored(config):
    return task_for(config).scored_images()


@hypothesis.given(
    labels=strategies.lists(strategies.integers(0, 4), min_size=1, max_size=60),
    share=strategies.floats(0, 0.99),
)
def test_the_split_takes_a_share_of_each_class_but_never_all(labels, share):
    labels = np.array(labels)
    kept = ~(held := held_out(labels, np.arange(len(labels)), share))
    assert set(labels[kept]) == set(labels)
    excess = np.bincount(labels[held], minlength=5) - share * np.bincount(labels, minlength=5)
    assert np.abs(excess).max() <= 1


def test_held_out_images_are_announced_and_never_trained_on(tmp_path, caplog):
    config = tiny_config(numbered(tmp_path / "all.npz", np.arange(40) % 2), batch_size=36)
    with caplog.at_level(logging.INFO, "jaxgan"):
        data = LabelledImages.open(config)
        assert data.facts["held_out"] == 4
    assert "4 of the 40 images are held out" in caplog.text
    source, labels, _ = scored(config)
    held = [int(each) for each in source.ids()]
    trained = next(data.batches(0))["image"][:, 0, 0, 0]
    assert sorted([*trained, *held]) == list(range(40))
    assert labels.tolist() == [index % 2 for index in held]


def test_nothing_is_held_out_if_asked_or_if_there_is_a_validation_split(tmp_path):
    train = write_swatches(tmp_path / "train", 10)
    assert scored(tiny_config(train, **{"data.holdout": 0.0})) is None
    write_swatches(tmp_path / "val", 2)
    assert LabelledImages.open(tiny_config(tmp_path)).facts["examples"] == 30
    assert scored(tiny_config(tmp_path))[0].split == "val"


def test_an_unlabelled_test_split_is_not_scored_on(tmp_path):
    write_swatches(tmp_path / "train", 10)
    write_swatches(tmp_path, 2, {"test": (0, 0, 0)})
    source, *_ = scored(tiny_config(tmp_path))
    assert (source.split, len(source)) == ("held out", 3)


def test_a_changed_source_has_no_held_out_part(tmp_path):
    config = tiny_config(write_swatches(tmp_path, 10))
    task = task_for(config)
    (tmp_path / "red" / "00.png").unlink()
    with pytest.raises(UserError, match="has changed since training"):
        task.scored_images()


def test_evaluation_classes_are_matched_by_name(tmp_path):
    config = tiny_config(write_swatches(tmp_path / "all", 2))
    config.data.eval_source = write_swatches(tmp_path / "reds", 2, {"red": COLOURS["red"]})
    assert scored(config)[1].tolist() == [2, 2]
    write_swatches(tmp_path / "reds", 1, {"pink": (255, 200, 200)})
    with pytest.raises(UserError, match="pink"):
        scored(config)


def test_bare_numbers_stand_for_the_models_classes(tmp_path, caplog):
    config = tiny_config(write_swatches(tmp_path / "all", 2))
    config.data.eval_source = numbered(tmp_path / "val.npz", [2, 0, 1])
    with caplog.at_level(logging.INFO, "jaxgan"):
        assert scored(config)[1].tolist() == [2, 0, 1]
    assert "its numbers stand for blue, green, red" in caplog.text


def test_flags_are_matched_by_name_and_must_all_be_there(tmp_path):
    flags = [[1, 1, 0], [0, 0, 0]]
    config = tiny_config(numbered(tmp_path / "all.npz", flags, class_names=["a", "b", "c"]))
    config.data.eval_source = numbered(tmp_path / "val.npz", flags, class_names=["c", "b", "a"])
    assert scored(config)[1].tolist() == [[0, 1, 1], [0, 0, 0]]
    numbered(tmp_path / "val.npz", [[1, 1], [0, 0]], class_names=["a", "b"])
    with pytest.raises(UserError, match="lacks flags of the training data: c"):
        scored(config)
    numbered(tmp_path / "val.npz", [0, 1])
    with pytest.raises(UserError, match="one class for each image, unlike"):
        scored(config)


def test_training_and_evaluation_need_labels(tmp_path):
    folder = write_swatches(tmp_path / "all", 2)
    with pytest.raises(UserError, match=r"no labels, which config\.data\.source needs"):
        LabelledImages.open(tiny_config(f"{folder}/red"))
    with pytest.raises(UserError, match=r"no labels, which config\.data\.eval_source needs"):
        others = write_swatches(tmp_path / "others", 2)
        scored(tiny_config(folder, **{"data.eval_source": f"{others}/red"}))
    with pytest.raises(UserError, match="a classifier needs two"):
        LabelledImages.open(
            tiny_config(write_swatches(tmp_path / "one", 2, {"red": COLOURS["red"]}))
        )


def test_missing_weights_name_the_setting(tmp_path):
    config = tiny_config(write_swatches(tmp_path, 2), **{"model.weights": str(tmp_path / "absent")})
    with pytest.raises(UserError, match=r"(?s)no weights at.*config\.model\.weights"):
        task_for(config).pretrained()


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("model.backbone", "alexnet", "model.backbone"),
        ("model.freeze", "all", "model.freeze"),
        ("model.weights", "none", "model.freeze=none"),
        ("data.image_size", 28, "data.image_size"),
        ("data.holdout", 10.0, "data.holdout"),
        ("augment.min_crop", 0.0, "augment.min_crop"),
        ("rate.peak", float("nan"), "rate.peak"),
        ("rate.decay", 1.5, "rate.decay"),
    ],
)
def test_bad_settings_are_named(key, value, named):
    config = get_config("quick")
    settings.check(config)
    config.update_from_flattened_dict({key: value})
    with pytest.raises(UserError, match=named):
        settings.check(config)
