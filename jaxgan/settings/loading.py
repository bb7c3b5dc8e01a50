"""Finding a config file, overriding its keys, and checking the result."""

import copy
import difflib
import inspect
import json
import os
import pathlib
from collections.abc import Mapping
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from jaxgan import user_code
from jaxgan.errors import UserError
from jaxgan.io import files
from jaxgan.registry import TASK_SETTINGS
from jaxgan.settings import limits, shared, values
from jaxgan.settings.values import Config

MODES = ("train_and_eval", "train", "eval", "continuous_eval")
OPTIONS = "model.options"
# Each of these is one setting, whose keys depend on what has been registered.
MAPPINGS = (OPTIONS, "terms")

# The packaged configs, with their tasks. Any other file in configs/ is a user's own.
RECIPES = dict.fromkeys(("biggan", "few_images", "r3gan", "sagan", "stylegan2", "wgan"), "gan")
RECIPES |= {"char_lstm": "language", "classifier": "classifier"}
RECIPES |= dict.fromkeys(("pix2pix", "cyclegan"), "translation") | {"upscale": "upscaling"}

LISTING_KEYS = "`jaxgan train --config=CONFIG --list_keys` lists them all."

_PACKAGE = pathlib.Path(__file__).parents[1]
_EXPECTED = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    dict: 'a mapping such as {"hidden": 512}',
}


def load_config(
    name: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """Reads `FILE.py[:variant]` and sets dotted or nested keys. Text is parsed as their type."""
    check(config := unchecked(os.fspath(name), overrides or {}))
    object.__setattr__(config, "_recipe", recipe_named(os.fspath(name)))  # It is no setting.
    return _locked(config)


def unchecked(name: str, overrides: Mapping[str, Any]) -> ConfigDict:
    file, variant = split_name(name)
    config = Config.of(_run_config_file(_locate(file), variant))
    _override_all(config, overrides)
    return config


def recipe_named(name: str) -> str:
    """Such as "sagan:quick", however a packaged config is spelt; empty for any other file."""
    file, variant = split_name(name)
    if (stem := pathlib.Path(file).stem) not in RECIPES:
        return ""
    is_packaged = _locate(file).read_bytes() == _packaged()[f"{stem}.py"].read_bytes()
    return ":".join(filter(None, [stem, variant])) if is_packaged else ""


def recipe_of(config: ConfigDict, otherwise: str | None) -> str | None:
    """What `recipe_named` gave for the file that `load_config` read, if it made `config`."""
    return otherwise if (recipe := vars(config).get("_recipe")) is None else recipe


def default_config(task: str) -> ConfigDict:
    """The shared keys and those of a registered task, with their defaults."""
    config = Config.of(shared.defaults(task, steps=1000, batch_size=32))
    for key, value in TASK_SETTINGS[task].defaults().items():
        config[key] = value
    config.task = task
    return config


def customise(config: ConfigDict, overrides: Mapping[str, Any]) -> None:
    _override_all(config, overrides)
    check(config)


def customised(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """A checked copy of `config`, with `overrides`."""
    customise(config := copy.deepcopy(config), overrides)
    return config


def split_name(name: str) -> tuple[str, str]:
    file, colon, variant = name.rpartition(":")
    return (file, variant) if colon and not variant.endswith(".py") else (name, "")


def check(config: ConfigDict) -> None:
    if not config.get("task"):
        raise UserError(
            f"config.task must be one of {', '.join(TASK_SETTINGS)}. Start from a task's defaults, "
            "such as jaxgan.settings.gan.defaults()."
        )
    TASK_SETTINGS.require(config.task, "task")
    known = flatten(default_config(config.task))
    for key, value in (settings := flatten(config)).items():
        if key not in known:
            raise _unknown_key(key, known)
        _require_json(key, value)
    shared.check(config)
    limits.check(config.task, settings)
    TASK_SETTINGS[config.task].check(config)


def override(config: ConfigDict, key: str, value: Any) -> None:
    known = flatten(config)
    for each in MAPPINGS:
        if key.startswith(f"{each}.") and each in known:
            key, value = each, _with_option(known[each], key.removeprefix(f"{each}."), value)
    if key not in known:
        raise _unknown_key(key, known)
    group, _, name = key.rpartition(".")
    try:
        parsed = values.parse(value, known[key]) if isinstance(value, str) else values.plain(value)
        (config[group] if group else config)[name] = (
            Config.of(parsed) if key in MAPPINGS else parsed
        )
    except (ValueError, TypeError, KeyError, SyntaxError, AttributeError):
        expected = _EXPECTED.get(type(known[key]), "a list such as a,b")
        raise UserError(f"config.{key} must be {expected}, not {value!r}.") from None


def flatten(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every value, by its dotted key."""
    flat = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        if isinstance(value, ConfigDict | Mapping) and key not in MAPPINGS:
            flat.update(flatten(value, f"{key}."))
        else:
            flat[key] = values.plain(value)
    return flat


def from_stored(stored: Mapping[str, Any]) -> ConfigDict:
    """A config from its JSON form. Keys added since it was stored take their defaults."""
    if stored["task"] not in TASK_SETTINGS:  # Such a run can be looked at, but not built.
        return _locked(Config.of(stored))
    config = default_config(stored["task"])
    for key, value in flatten(stored).items():
        override(config, key, value)
    return _locked(config)


def _override_all(config: ConfigDict, overrides: Mapping[str, Any]) -> None:
    for key, value in flatten(overrides).items():
        override(config, key, value)


def _locked(config: ConfigDict) -> ConfigDict:
    config.lock()
    for key, value in flatten(config).items():
        if key in MAPPINGS and isinstance(value, dict):
            config[key].unlock()
    return config


def _with_option(options: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    name, _, rest = key.partition(".")
    before = options.get(name)
    if rest:
        value = _with_option(before if isinstance(before, dict) else {}, rest, value)
    elif isinstance(value, str) and not isinstance(before, str):
        value = values.parse(value, None)
    return options | {name: value}


def _require_json(key: str, value: Any) -> None:
    try:
        json.dumps(value)
    except TypeError:
        raise UserError(
            f"config.{key} is {value!r:.80}, but a run stores only numbers, text, truth values, "
            "and lists and mappings of them. Give a name, and look the object up in your code."
        ) from None


def _unknown_key(key: str, known: Mapping[str, Any]) -> UserError:
    same_ending = [each for each in known if each.endswith("." + key.rpartition(".")[2])]
    similar = difflib.get_close_matches(key, known, n=2, cutoff=0.7) or same_ending
    hint = f" Did you mean {' or '.join(f'config.{each}' for each in similar)}?" if similar else ""
    return UserError(f"There is no key config.{key}.{hint} {LISTING_KEYS}")


def _packaged() -> dict[str, pathlib.Path]:
    # A wheel has the configs inside the package; a checkout has them beside it.
    folder = (
        _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
    )
    return {each.name: each for each in sorted(folder.glob("*.py"))}


def _locate(file: str) -> epath.Path:
    if (path := files.absolute(file)).suffix == ".json":
        raise UserError(
            f"{file} is not a Python file. A run goes on with its stored config if it is given "
            "only its workdir, and jaxgan.Result(workdir).config is that config."
        )
    if path.is_file():
        return path
    packaged = _packaged()
    name = file.removeprefix("./").removeprefix("configs/").removesuffix(".py") + ".py"
    if name not in packaged:
        raise UserError(f"There is no config file {file}. jaxgan has: {', '.join(packaged)}.")
    return epath.Path(packaged[name])


def _run_config_file(path: epath.Path, variant: str) -> ConfigDict:
    with user_code.reporting_faults(f"The config file {path} failed"):
        module = user_code.run_file(path)
        takes_variant = variant or inspect.signature(module.get_config).parameters
        config = module.get_config(variant) if takes_variant else module.get_config()
    if not isinstance(config, ConfigDict):
        raise UserError(f"get_config in {path} must return a ConfigDict.")
    return config
