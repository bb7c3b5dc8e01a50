import json

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies
from sklearn import metrics

from jaxgan.metrics.classification import confusion_matrix, confusion_picture
from jaxgan.tasks.classifier import scores

cases = hypothesis.given(
    seed=strategies.integers(0, 2**31),
    examples=strategies.integers(1, 40),
    classes=strategies.integers(2, 7),
)


def column(report, key):
    return [entry[key] for entry in report.details["eval/classes"]]


def assert_classes_match(report, labels, predictions, classes):
    expected = metrics.precision_recall_fscore_support(
        labels, predictions, labels=range(classes), average=None, zero_division=0
    )
    for key, values in zip(("precision", "recall", "f1", "examples"), expected, strict=True):
        np.testing.assert_allclose(column(report, key), values)
    assert json.loads(json.dumps(report.details, allow_nan=False)) == report.details


@pytest.mark.filterwarnings("ignore::UserWarning")
@cases
def test_class_scores_are_scikit_learns(seed, examples, classes):
    random = np.random.default_rng(seed)
    logits, labels = random.normal(size=(examples, classes)), random.integers(0, classes, examples)
    predictions = logits.argmax(axis=1)
    report = scores.class_report(logits, labels, list("abcdefg"[:classes]))

    probabilities = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, predictions, average="macro", zero_division=0
    )
    assert report.scalars == pytest.approx(
        {
            "eval/loss": metrics.log_loss(labels, probabilities, labels=range(classes)),
            "eval/accuracy": metrics.accuracy_score(labels, predictions),
            "eval/macro_f1": f1,
            "eval/macro_precision": precision,
            "eval/macro_recall": recall,
        }
    )
    assert_classes_match(report, labels, predictions, classes)
    np.testing.assert_array_equal(
        confusion_matrix(labels, predictions, classes),
        metrics.confusion_matrix(labels, predictions, labels=range(classes)),
    )


@cases
def test_flag_scores_are_scikit_learns(seed, examples, classes):
    random = np.random.default_rng(seed)
    logits = random.integers(-3, 4, (examples, classes)) / 2  # Coarse, so that there are ties.
    labels = (random.random((examples, classes)) < 0.2).astype(np.int32)
    report = scores.flag_report(logits, labels, list("abcdefg"[:classes]))

    aucs = [
        metrics.roc_auc_score(flags, values) if np.ptp(flags) else None
        for flags, values in zip(labels.T, logits.T, strict=True)
    ]
    assert column(report, "auc") == pytest.approx(aucs)
    defined = [auc for auc in aucs if auc is not None]
    mean_auc = pytest.approx(np.mean(defined)) if defined else None
    assert report.scalars.get("eval/mean_auc") == mean_auc
    loss = metrics.log_loss(labels.ravel(), 1 / (1 + np.exp(-logits.ravel())), labels=[0, 1])
    assert report.scalars["eval/loss"] == pytest.approx(loss)
    assert report.scalars["eval/accuracy"] == pytest.approx(
        1 - metrics.hamming_loss(labels, logits > 0)
    )
    assert_classes_match(report, labels, logits > 0, classes)


def test_the_picture_has_true_classes_down_and_mistakes_in_red():
    picture = confusion_picture(np.array([[0, 5], [0, 5]]), ["cat", "dog"]).astype(int)
    redness = picture[..., 0] - picture[..., 2]
    red, blue = (np.argwhere(sign * redness > 100).mean(axis=0) for sign in (1, -1))
    assert blue - red == pytest.approx([48, 0], abs=1)


@pytest.mark.parametrize("classes", [104, 1000])
def test_the_picture_stays_of_a_size_to_look_at(classes):
    names = [f"a long and\nawkward name, 花 {index}" * 9 for index in range(classes)]
    picture = confusion_picture(np.eye(classes, dtype=int), names)
    assert picture.dtype == np.uint8
    assert classes < min(picture.shape[:2]) <= max(picture.shape[:2]) < 2400
