"""Scores that are written to no workdir."""

from collections.abc import Mapping
from typing import Any

from etils import epath

from jaxgan.data import sources
from jaxgan.data.images.decoding import Preprocess
from jaxgan.devices import Devices
from jaxgan.metrics.generative.scorer import Scorer
from jaxgan.settings import gan, images, loading, scoring
from jaxgan.tasks.base import Report
from jaxgan.training.evaluation import require_evaluator
from jaxgan.training.workdir import downloads
from jaxgan.training.workdir.stored import read_stored


def score_model(
    path: epath.Path, step: int | None, overrides: Mapping[str, Any]
) -> tuple[int, Report]:
    devices = Devices.of()
    stored = read_stored(path, devices, step, overrides=overrides)
    workdir = path.parent if path.name == "best" else path
    downloads.restore(workdir, downloads.urls(stored.task.config))
    return stored.step, require_evaluator(stored.task).evaluate(devices.replicate(stored.weights))


def compare_sources(source: str, overrides: Mapping[str, Any]) -> Report:
    """Scores `source` against those of the override `data.eval_source`."""
    config = gan.defaults()
    config.data.resize = "antialias"
    config.data.use_labels = False
    for key, value in overrides.items():
        loading.override(config, key, value)
    scoring.check(config)
    images.check(config)
    data = config.data
    scored, real = (sources.open_source(each, data) for each in (source, data.eval_source))
    channels = data.channels or max(scored.channels, real.channels)
    scorer = Scorer(
        config.eval, real, Preprocess(data.image_size, channels, data.resize), Devices.of()
    )
    scores = scorer.score_source(scored)
    return Report(scores.scalars, method=scores.details)
