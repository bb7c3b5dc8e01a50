"""Settings take the values that a notebook has at hand, and store them as plain JSON."""

import copy
import json
import pathlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxgan
from jaxgan import UserError
from jaxgan.settings import loading


def stored(config):
    return loading.from_stored(json.loads(json.dumps(config.to_dict())))


@pytest.mark.parametrize("name", ["sagan", "char_lstm", "classifier"])
@pytest.mark.parametrize(
    ("key", "value"),
    [("log_every", 0), ("keep_checkpoints", 0), ("precision", "float16"), ("steps", 10**12)],
)
def test_every_task_checks_the_shared_keys(name, key, value):
    with pytest.raises(UserError, match=f"config.{key} is"):
        jaxgan.load_config(name, {key: value})


def test_numpy_values_paths_and_nested_dicts_are_settings():
    wanted = {"steps": 7, "optimizer.critic_lr": 0.001, "data.source": "photos", "remat": True}
    nested = {
        "steps": np.int64(7),
        "optimizer": {"critic_lr": np.float32(1e-3)},
        "data": {"source": pathlib.Path("photos")},
        "remat": np.True_,
    }
    assert stored(jaxgan.load_config("sagan", nested)) == jaxgan.load_config("sagan", wanted)
    config = copy.deepcopy(jaxgan.load_config("sagan"))
    config.steps, config.optimizer.critic_lr = np.int64(7), np.float32(1e-3)
    config.data.source, config.remat = pathlib.Path("photos"), np.True_
    assert stored(config) == jaxgan.load_config("sagan", wanted)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"steps": np.float32(1.5)}, "config.steps must be a whole number"),
        ({"model": {"widht": 3}}, "Did you mean config.model.width"),
        ({"model.options": "3"}, "must be a mapping"),
        ({"model.options.activation": np.tanh}, "a run stores only numbers"),
        ({"optimizer.schedule": "stairs"}, "must be one of 'constant'"),
    ],
)
def test_mistakes(overrides, words):
    with pytest.raises(UserError, match=words):
        jaxgan.load_config("sagan", overrides)


def test_options_are_set_whole_or_one_by_one():
    flags = {"model.options": '{"a": 1, "name": "x"}', "model.options.name": "12"}
    flags |= {"model.options.b.c": "[2, 3]", "model.options.d": "relu", "model.options.e": "true"}
    config = jaxgan.load_config("sagan", flags)
    config.model.options.f = np.float32(0.1)
    wanted = {"a": 1, "name": "12", "b": {"c": (2, 3)}, "d": "relu", "e": True, "f": 0.1}
    assert config.model.options.to_dict() == wanted


NAMES = st.text("abc", min_size=1)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner),
    max_leaves=6,
)


@settings(max_examples=10)
@given(st.dictionaries(NAMES, JSON))
def test_any_options_survive_being_stored(options):
    config = jaxgan.load_config("sagan", {"model.options": options})
    assert loading.flatten(stored(config)) == loading.flatten(config)
    assert json.loads(json.dumps(config.model.options.to_dict())) == options


def test_a_tasks_own_keys_keep_their_types_and_its_check_runs():
    def check(config):
        if len(config.widths) > 2:
            raise UserError("Too deep.")

    jaxgan.register_task("keys", jaxgan.Task, {"steps": 5, "widths": [1]}, check)
    config = jaxgan.default_config("keys")
    loading.customise(config, {"widths": "8,16"})
    assert (stored(config).widths, config.steps, config.seed) == ((8, 16), 5, 0)
    with pytest.raises(UserError, match="Too deep"):
        loading.customise(config, {"widths": "1,2,3"})
