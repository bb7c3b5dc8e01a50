"""Ending early, by a signal or by `max_hours`. The run then goes on as if it had not."""

import dataclasses
import itertools
import logging
import signal

import jax
import pytest

import jaxgan
from jaxgan import interruption
from jaxgan.tasks.language.task import LanguageTask
from jaxgan.training import throughput
from jaxgan.training.program import Program
from jaxgan.training.workdir.checkpoints import Checkpoints
from tests import runs


@pytest.fixture
def events(monkeypatch):
    """What the loop does, in order. SIGTERM arrives at each event that is in `events.signals`."""

    class Events(list):
        signals = ()

        def note(self, event):
            self.append(event)
            if event in self.signals:
                signal.raise_signal(signal.SIGTERM)

        def after(self, event):
            return self[self.index(event) + 1 :]

    def watch(owner, name, describe):
        method = getattr(owner, name)

        def watched(*arguments):
            events.note(describe(*arguments))
            return method(*arguments)

        monkeypatch.setattr(owner, name, watched)

    def evaluator(task):
        real = make_evaluator(task)

        def evaluate(weights):
            for batch in range(3):
                interruption.check()
                events.note(f"batch {batch}")
            return real.evaluate(weights)

        return dataclasses.replace(real, evaluate=evaluate)

    events, make_evaluator = Events(), LanguageTask.evaluator
    watch(Program, "step", lambda *arguments: f"step {arguments[-2]}")
    watch(Checkpoints, "save", lambda _, step, *rest: f"save {step}")
    watch(LanguageTask, "preview", lambda *_: "preview")
    watch(LanguageTask, "diagnose", lambda *_: "health")
    monkeypatch.setattr(LanguageTask, "evaluator", evaluator)
    return events


@pytest.mark.parametrize(
    ("settings", "moment", "then"),
    [
        ({"sample_every": 4}, "step 4", ["save 4"]),
        ({"checkpoint_every": 12}, "batch 1", ["save 4"]),
        ({}, "batch 1", []),  # The step is being saved already.
    ],
)
def test_after_sigterm_nothing_comes_before_the_save(
    train, unbroken, tmp_path, events, settings, moment, then
):
    events.signals = [moment]
    with pytest.raises(jaxgan.Stopped, match="after saving step 4"):
        train(tmp_path, settings)
    assert events.after(moment) == then
    runs.assert_identical(runs.saved_state(tmp_path), runs.saved_state(unbroken, 4))

    events.signals = []
    train(tmp_path, settings)
    runs.assert_identical(runs.saved_state(tmp_path), runs.saved_state(unbroken))
    assert runs.logged(tmp_path, "eval/loss") == runs.logged(unbroken, "eval/loss")
    assert bool(list(tmp_path.glob("samples/*4.txt"))) == ("sample_every" in settings)


def test_ctrl_c_saves_and_train_leaves_the_process_as_it_was(train, tmp_path, monkeypatch):
    def process():
        return dict(jax.config.values), [signal.getsignal(each) for each in signal.Signals]

    diagnose, cache = LanguageTask.diagnose, jax.config.values["jax_compilation_cache_dir"]
    monkeypatch.setattr(
        LanguageTask, "diagnose", lambda *all: signal.raise_signal(signal.SIGINT) or diagnose(*all)
    )
    jax.config.update("jax_compilation_cache_dir", None)
    before = process()
    try:
        with pytest.raises(jaxgan.Stopped, match="after saving step 4"):
            train(tmp_path, {}, "train")
        assert process() == before
    finally:
        jax.config.update("jax_compilation_cache_dir", cache)


def test_max_hours_counts_over_restarts(train, unbroken, tmp_path, events, monkeypatch, caplog):
    steps_taken = lambda: sum(event.startswith("step") for event in events)  # noqa: E731
    monkeypatch.setattr(throughput, "monotonic", lambda: 3600 * steps_taken())  # An hour for each.
    events.signals = ["step 3"]
    with pytest.raises(jaxgan.Stopped), caplog.at_level(logging.INFO, "jaxgan"):
        train(tmp_path, {"max_hours": 4.5}, price_per_hour=10)
    assert "2:30:00 left, costing 25.00" in caplog.text
    for _ in range(2):
        caplog.clear()
        with caplog.at_level(logging.INFO, "jaxgan"):
            train(tmp_path, {"max_hours": 4.5})
        assert "used its 4.5 hours, and is saved at step 5 of 12" in caplog.text
        assert steps_taken() == 5 == max(runs.logged(tmp_path, "loss"))
        assert list(runs.logged(tmp_path, "eval/loss")) == [4, 5]
    train(tmp_path, {"max_hours": 100})
    runs.assert_identical(runs.saved_state(tmp_path), runs.saved_state(unbroken))


def test_the_languages_own_evaluation_can_be_stopped(unbroken):
    model = jaxgan.load(unbroken)
    polls = itertools.count()
    with interruption.allowed(lambda: next(polls) == 0), pytest.raises(jaxgan.Stopped):
        model.task.evaluator().evaluate(model.weights)
