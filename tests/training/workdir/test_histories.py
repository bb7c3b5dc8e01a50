"""Random histories of a tiny run. After each move, the run is its workdir and no work is lost."""

import dataclasses
import hashlib
import os
import pathlib
import signal
import tempfile

import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import stateful
from hypothesis import strategies as st

import jaxgan
from jaxgan.settings import loading
from jaxgan.tasks.base import Report
from jaxgan.tasks.language.task import LanguageTask
from jaxgan.training.program import Program
from tests import runs

pytestmark = pytest.mark.lengthy

SPANS = st.sampled_from([8, 16])  # Each is another scoring method.
CHANGES = st.fixed_dictionaries(
    {},
    optional={
        "keep_checkpoints": st.sampled_from([1, 2, 5]),
        "eval.span": SPANS,
        "eval_every": st.sampled_from([1, 3]),
        "best_weights_only": st.booleans(),
        "optimizer.learning_rate": st.sampled_from([0.001, 0.01]),
    },
)


def digest(weights):
    return hashlib.sha256(
        b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(weights))
    ).hexdigest()


class Histories(stateful.RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch, self.patch = tempfile.TemporaryDirectory(), pytest.MonkeyPatch()
        self.workdir = pathlib.Path(self.scratch.name, "run")
        self.ill, self.ending = False, None
        self.scores = {}  # By method, the score of each set of weights.
        self.healthy = []  # The steps that passed a check as they were saved.
        self.step = 0
        self.spy()

    def spy(self):
        """Scores are random, so that any step may be the best. Alarms and endings are scripted."""
        evaluator, update, history = LanguageTask.evaluator, Program.step, self

        def random_scores(task):
            def evaluate(weights):
                span, name = task.config.eval.span, digest(weights)
                score = int(name[span : span + 6], 16) / 16**6
                history.scores.setdefault(span, {})[name] = score
                return Report({"eval/loss": score}, method={"eval/span": span})

            return dataclasses.replace(evaluator(task), evaluate=evaluate)

        def diagnose(task, state, step):
            if not history.ill and step > history.step:
                history.healthy.append(step)
            return Report(alarm="Ill." * history.ill)

        def updating(program, state, batches, step, rollbacks):
            if history.ending == "signal" and step == history.step + 3:
                os.kill(os.getpid(), signal.SIGTERM)
            return update(program, state, batches, step, rollbacks)

        def preview(task, weights):
            if history.ending == "error":
                raise jaxgan.UserError("Broken.")
            return Report()

        self.patch.setattr(LanguageTask, "evaluator", random_scores)
        self.patch.setattr(LanguageTask, "diagnose", diagnose)
        self.patch.setattr(LanguageTask, "preview", preview)
        self.patch.setattr(Program, "step", updating)

    def teardown(self):
        self.patch.undo()
        self.scratch.cleanup()

    def train(self, changes, *flags):
        return runs.run_command("train", f"--workdir={self.workdir}", *runs.flags(changes), *flags)

    @stateful.initialize()
    def begin(self):
        text = runs.write_text(self.workdir.with_name("words.txt"))
        first = {"data.source": text, "steps": 2, "checkpoint_every": 2, "keep_checkpoints": 2}
        assert self.train(runs.TINY_LSTM | first, "--config=char_lstm.py") == 0
        self.settings = loading.flatten(jaxgan.Result(self.workdir).config)

    @stateful.rule(
        changes=CHANGES,
        recipe=st.booleans(),
        allowed=st.booleans(),
        ill=st.booleans(),
        ending=st.sampled_from([None, "signal", "error"]),
    )
    def resume(self, changes, recipe, allowed, ill, ending):
        self.ill, self.ending = ill, ending
        changes = changes | {"steps": self.step + 5}
        wanted = self.settings | changes
        is_bound = wanted["keep_checkpoints"] < self.settings["keep_checkpoints"]
        is_bound |= wanted["optimizer.learning_rate"] != self.settings["optimizer.learning_rate"]
        flags = ["--config=configs/char_lstm.py"] * recipe + ["--allow_changes"] * allowed
        status = self.train(changes, *flags)
        if is_bound and not allowed:
            assert (status, jaxgan.Result(self.workdir).step) == (2, self.step)
            return
        self.settings = wanted
        assert status == {None: 0, "signal": 75, "error": 2}[ending]
        assert jaxgan.Result(self.workdir).step == self.step + (3 if ending == "signal" else 5)

    @stateful.rule(span=SPANS, recipe=st.booleans())
    def evaluate(self, span, recipe):
        self.ending = None
        flags = ["--config=configs/char_lstm.py"] * recipe
        assert self.train({"eval.span": span}, "--mode=eval", *flags) == 0

    @stateful.invariant()
    def only_what_was_named_has_changed(self):
        assert loading.flatten(jaxgan.Result(self.workdir).config) == self.settings

    @stateful.invariant()
    def no_work_is_lost(self):
        (entry,) = jaxgan.compare([self.workdir])
        saved, self.step = entry["checkpoints"], entry["step"]
        assert self.healthy[-1] in saved
        held = {digest(jaxgan.load(folder).weights) for folder in self.workdir.glob("best*")}
        for scores in self.scores.values():
            assert min(scores, key=scores.get) in held
        assert jaxgan.load(self.workdir).step not in [each["step"] for each in entry["alarms"]]


TestHistories = Histories.TestCase
TestHistories.settings = hypothesis.settings(
    max_examples=int(os.environ.get("JAXGAN_TEST_HISTORIES", 5)),
    stateful_step_count=8,
    phases=[hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
)
