"""`jaxgan.load`, `jaxgan.evaluate` and `jaxgan.export`."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

from jaxgan.api.call import call_on_all_hosts, public_call
from jaxgan.data import sources
from jaxgan.data.images import arrays, notices
from jaxgan.data.images.resizing import Preprocess
from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.exports import exporting
from jaxgan.io import download, files, inputs, outputs
from jaxgan.metrics.generative.scorer import Scorer
from jaxgan.settings import gan, images, loading, paths, scoring
from jaxgan.tasks.base import Evaluator, Model, Report, Task
from jaxgan.tasks.classifier import mistakes
from jaxgan.tasks.classifier.task import ClassifierTask
from jaxgan.training.cluster import hosts
from jaxgan.training.evaluation import require_evaluator
from jaxgan.training.program import compilation_cache
from jaxgan.training.workdir.choosing import ALARM, Step
from jaxgan.training.workdir.stored import read_stored, run_of

_log = logging.getLogger(__name__)

_LARGEST_COMPARED = 1024


def load(
    path: epath.PathLike, step: Step = None, devices: Devices | None = None, *, quiet: bool = False
) -> Model:
    """The model in a workdir or in an export.

    `step` is a number, "last" or "best". By default it is the best step of a task that is scored on
    held-out data, and of a GAN the newest that raised no alarm.

    It is a GanModel, a LanguageModel, a ClassifierModel, a TranslationModel, or the model of a
    user's task. No data is read. Only a path on gs:// loads TensorFlow, whose client reads it.
    """
    with public_call(quiet):
        return read_stored(path, devices or Devices.of(), step).model()


def evaluate(
    subject: arrays.Source,
    source: arrays.Source | None = None,
    *,
    features: str | None = None,
    weights: epath.PathLike | None = None,
    samples: int | None = None,
    step: Step = None,
    image_size: int | None = None,
    mistakes: epath.PathLike = "",
    overrides: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """The scores of a workdir, an export or some images, against the real data in `source`.

    A model is by default scored against its run's evaluation data. `overrides` sets config keys.
    `mistakes` is a new folder for the pictures that a classifier gets wrong.
    """
    with (
        call_on_all_hosts(quiet),
        compilation_cache(),
        arrays.as_source("subject", subject) as name,
        arrays.as_source("source", "" if source is None else source) as real,
    ):
        given = {"data.eval_source": real or None, "data.image_size": image_size}
        given |= {"eval.features": features, "eval.weights": weights, "eval.samples": samples}
        settings = {key: value for key, value in given.items() if value is not None}
        settings |= loading.flatten(overrides or {})
        if (files.absolute(name) / "config.json").exists():
            if image_size is not None:
                raise UserError("A model is scored at its own size. Drop --image_size.")
            return _score_model(files.absolute(name), step, settings, mistakes)
        if not real:
            raise UserError(
                f"{name} is not a workdir or an export. If it holds images, name the real ones to "
                "compare them with: --source SOURCE."
            )
        if step is not None or mistakes:
            raise UserError(f"{name} is not a model, so --step and --mistakes have no meaning.")
        return _compare_sources(name, settings)


def export(
    model: epath.PathLike,
    out: epath.PathLike,
    format: str = "safetensors",
    *,
    step: Step = None,
    quiet: bool = False,
) -> epath.Path:
    """Writes a workdir's model, without its optimiser, to the new folder that it returns.

    The formats "stablehlo", "saved_model" and "litert" add a program that runs without jaxgan.
    With "litert", a GAN also gets a web page.
    """
    with public_call(quiet):
        _log.info("Exported step %d to %s.", exporting.export(model, out, format, step), out)
        return files.absolute(out)


def _score_model(
    path: epath.Path, step: Step, overrides: Mapping[str, Any], mistakes_folder: epath.PathLike
) -> dict[str, Any]:
    devices = Devices.of()
    stored = read_stored(path, devices, step, overrides=overrides)
    config = stored.task.config
    real = "data.eval_source" if config.get("data", {}).get("eval_source") else "data.source"
    paths.require_known(config, real, "--source")
    paths.require_known(config, "eval.weights", "--weights")
    with download.kept_in(run_of(path)):
        evaluator = _keeping_mistakes(stored.task, mistakes_folder) if mistakes_folder else None
        evaluator = evaluator or require_evaluator(stored.task)
        report = evaluator.evaluate(devices.replicate(stored.weights))
        return _results(report, evaluator, step=stored.step)


def _keeping_mistakes(task: Task, out: epath.PathLike) -> Evaluator | None:
    if not isinstance(task, ClassifierTask):
        raise UserError(f"--mistakes is for a classifier, and this is a {task.config.task} model.")
    read = inputs.of_config(task.config)
    hosts.run_on_first(lambda: outputs.check_folder(out, mistakes.FILES, read))
    return task.evaluator(
        lambda found, source: hosts.run_on_first(
            lambda: mistakes.write(out, found, source, task.preprocess)
        )
    )


def _results(report: Report, evaluator: Evaluator, **known: Any) -> dict[str, Any]:
    if report.alarm:
        _log.warning("%s", report.alarm)
        known[ALARM] = report.alarm
    results = {**known, **report.scalars, **report.details, **report.method}
    return results | evaluator.verdict(results)


def _compare_sources(source: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Scores `source` against the images of the override `data.eval_source`."""
    config = gan.defaults()
    config.data.image_size = 1
    config.data.use_labels = False
    for key, value in overrides.items():
        loading.override(config, key, value)
    scoring.check(config)
    images.check(config)
    data = config.data
    scored, real = (sources.open_source(each, data) for each in (source, data.eval_source))
    if "data.image_size" not in overrides:  # Enlarging would show as blur that the images lack.
        sides = (
            np.minimum(each.pictures["height"], each.pictures["width"]) for each in (scored, real)
        )
        data.image_size = min(*(int(np.median(each)) for each in sides), _LARGEST_COMPARED)
        _log.info("Comparing them at %s.", images.size_in_words(images.size(data)))
    channels = data.channels or max(scored.channels, real.channels)
    preprocess = Preprocess.of(data, channels)
    for each in (scored, real):
        notices.announce(each, preprocess)
    scorer = Scorer(config.eval, real, preprocess, Devices.of(), real)
    scores = scorer.score_source(scored)
    report = Report(scores.scalars, method=scores.details, alarm=scores.alarm)
    return _results(report, Evaluator(lambda _: report, scorer.goal, baselines=scorer.baselines))
