"""Each task says what it trains on, and what it is scored against."""

from jaxgan.tasks.gan.task import GanTask
from jaxgan.tasks.language.task import LanguageTask
from tests import runs
from tests.tasks.classifier.samples import task_for, tiny_config, write_swatches


def opened(kind, config):
    return kind(config, kind.open_data(config).facts, runs.first_devices(1))


def test_a_gan_says_when_it_is_scored_against_its_training_images(tmp_path):
    photos, others = write_swatches(tmp_path / "photos", 12), write_swatches(tmp_path / "others", 4)
    settings = {"data.source": photos, "eval.features": "swd"}
    task = opened(GanTask, runs.tiny_gan(settings))
    assert task.describe_data() == f"36 colour images of 3 classes at 32 px, from {photos}"
    assert task.evaluator().reference.startswith(
        f"32 of the 36 images of {photos}. These are train"
    )
    task = opened(GanTask, runs.tiny_gan(settings | {"data.eval_source": others}))
    assert task.evaluator().reference == f"12 images of {others}"


def test_a_classifier_names_its_held_out_images_and_its_weights(tmp_path):
    photos = write_swatches(tmp_path, 10)
    task = task_for(tiny_config(photos))
    assert task.describe_data() == f"27 colour images of 3 classes at 32 px, from {photos}"
    assert task.evaluator().reference == f"3 images of {photos} (split held out)"
    assert task.describe_pretrained() == "timm/resnet18.a1_in1k"


def test_a_language_model_counts_its_characters(tmp_path):
    (path := tmp_path / "a.txt").write_text("abc\n" * 250)
    task = opened(LanguageTask, runs.tiny_lstm(path))
    assert task.describe_data() == f"900 characters, with a vocabulary of 4, from {path}"
    assert task.evaluator().reference == "100 characters of the held-out part of the text"
