"""Sizes past the limits are refused at once, with little memory."""

import importlib.util
import json
import subprocess
import sys

import pytest

import jaxgan
from jaxgan.settings import classifier, gan, language, limits, loading
from tests import runs

# Whole numbers that no memory or time grows with, or that have a range of their own.
UNLIMITED = {"keep_checkpoints", "profile_start", "profile_steps", "eval.max_characters"}
UNLIMITED |= {"health.grace_steps", "health.rollbacks", "penalty.every"}
UNLIMITED |= {"log_every", "checkpoint_every", "eval_every", "sample_every"}

CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
from tests import runs
for argv in json.loads(sys.argv[1]):
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        status = runs.run_command(*argv)
    print(json.dumps([status, errors.getvalue()]))
"""


@pytest.mark.parametrize("task", [gan, language, classifier])
def test_every_whole_number_has_a_limit(task):
    for key, value in loading.flatten(task.defaults()).items():
        if type(value) is int and key not in UNLIMITED:
            with pytest.raises(jaxgan.UserError, match=f"config.{key}"):
                loading.customise(task.defaults(), {key: "1e12"})


def test_a_config_may_lack_any_key_or_use_it_otherwise():
    limits.check("gan", {"model": "mlp", "eval.samples": "all"})
    with pytest.raises(jaxgan.UserError, match="config.steps is 2,000,000,000, but the limit"):
        limits.check("gan", {"steps": 2 * 10**9})


def test_each_command_refuses_under_a_cap_on_memory(text, tmp_path):
    lstm = ["--config=char_lstm.py", f"--config.data.source={text}"]
    sagan = ["--config=sagan.py:quick"]
    slips = [
        (lstm, {"model.units": 10**6}, "config.model.units is 1,000,000, but the limit is 32,768"),
        (lstm, {"model.layers": 10**6}, "config.model.layers"),
        (lstm, {"steps": "1e12"}, "config.steps"),
        (lstm, {"model.units": 30_000}, "parameters, but the limit is 4,000,000,000. Lower config"),
        (lstm, {"batch_size": 2**17, "data.window": 2**16}, "data.window"),
        (lstm, {"eval.batch_size": 10**5, "eval.span": 10**6}, "An evaluation batch would take"),
        (sagan, {"model.width": 100_000}, "config.model.width"),
        (sagan, {"batch_size": "1e9"}, "config.batch_size"),
        (sagan, {"critic_steps": "1e9"}, "config.critic_steps"),
        (sagan, {"critic_steps": 1000, "steps": "1e9"}, "updates, but the limit"),
        (sagan, {"batch_size": 2**17, "critic_steps": 1000}, "The input of one step would take"),
    ]
    workdir = f"--workdir={tmp_path}/run"
    commands = [["train", workdir], ["train", workdir, "--check"]]
    commands += [["plan", "--tpu=v5e-32"]] if importlib.util.find_spec("libtpu") else []
    cases = [
        ([*command, *config, *runs.flags(changes)], words)
        for config, changes, words in slips
        for command in commands
    ]
    argument = json.dumps([argv for argv, _ in cases])
    ended = subprocess.run(
        [sys.executable, "-c", CAPPED, argument], cwd=runs.ROOT, capture_output=True, timeout=200
    )
    assert ended.returncode == 0, ended.stderr.decode()
    for (argv, words), line in zip(cases, ended.stdout.splitlines(), strict=True):
        status, errors = json.loads(line)
        assert status == 2 and words in errors, (argv, errors)
    assert not (tmp_path / "run").exists()


def test_a_run_from_before_the_limits_still_loads(finished):
    stored = json.loads((finished / "config.json").read_text())
    stored["config"]["steps"] = stored["config"]["eval"]["span"] = 10**12
    (finished / "config.json").write_text(json.dumps(stored | {"format_version": 1}))
    assert jaxgan.load(finished).sample("the", length=2).startswith("the")
