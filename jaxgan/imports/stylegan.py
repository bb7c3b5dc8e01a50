"""Turning one of NVIDIA's StyleGAN2 snapshots into a workdir."""

import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from etils import epath
from flax import traverse_util

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.imports import workdir
from jaxgan.pretrained import torch_weights
from jaxgan.pretrained.stylegan_file import Network, read_snapshot
from jaxgan.settings import loading, stylegan2
from jaxgan.tasks.base import Task, Weights
from jaxgan.tasks.gan.critic import HISTORY
from jaxgan.training.workdir import arrays
from jaxgan.training.workdir.manifest import Manifest

Snapshot = Mapping[str, Network]

_PLAYERS = {"G": "generator", "D": "critic", "G_ema": "average"}
_COLLECTIONS = {"noise_const": "frozen", "w_avg": "moving"}
_LINEAR_LAYERS = ("affine", "embed", "skip", "out")


def import_snapshot(path: str, out: epath.PathLike) -> Manifest:
    """Writes the snapshot's networks as step 0 of a run, with fresh optimiser states."""
    workdir.check_folder(out)
    manifest, state = convert(read_snapshot(path), path)
    workdir.write(out, manifest, 0, state)
    return manifest


def convert(snapshot: Snapshot, name: str) -> tuple[Manifest, arrays.Table]:
    """The run's config and its whole state. `name` is the file's, for messages."""
    try:
        manifest = _describe(snapshot)
        _check_layers(snapshot, manifest.config.model.options)
        return manifest, _state(snapshot, manifest.task(Devices.of(jax.local_devices()[:1])))
    except KeyError as error:
        problem = f"It lacks {error.args[0]}."
    except (ValueError, TypeError, IndexError, OverflowError):
        problem = "Its sizes cannot be told from its arrays."
    except UserError as error:
        problem = str(error)
    raise UserError(
        f"{name} does not hold a StyleGAN2 that jaxgan has. {problem} Only the networks of "
        "NVIDIA's own recipes can be imported, not those of a fork that changed them."
    )


def to_variables(named: Mapping[str, np.ndarray]) -> Weights:
    """Flax's variables from one network's arrays, or from gradients under the same names."""
    variables = {}
    for name, array in named.items():
        *layers, leaf = name.split(".")
        if leaf == "weight":
            leaf, array = "kernel", torch_weights.as_kernel(array)
        elif leaf == "const":
            array = np.moveaxis(array, 0, -1)
        path = (_COLLECTIONS.get(leaf, "params"), *layers, leaf)
        variables[path] = np.asarray(array, np.float32, order="C")
    return traverse_util.unflatten_dict(variables)


def _describe(snapshot: Snapshot) -> Manifest:
    """Sizes come from the arrays, since the stored arguments differ between NVIDIA's releases."""
    generator, critic = snapshot["G_ema"], snapshot["D"]
    channels = generator.arrays["synthesis.b4.torgb.weight"].shape[0]
    w_dim, inputs = generator.arrays["mapping.fc0.weight"].shape
    embedding = generator.arrays.get("mapping.embed.weight")
    classes = 0 if embedding is None else embedding.shape[1]
    widths = _widths(generator, r"synthesis\.b(\d+)\.conv1\.weight")
    residual = any(name.endswith(".skip.weight") for name in critic.arrays)
    options: dict[str, Any] = {
        "w_dim": w_dim,
        "clamp": float(generator.attributes["synthesis.b4.conv1.conv_clamp"] or 0),
        "critic": "resnet" if residual else "orig",
        "group": int(critic.attributes["b4.mbstd.group_size"] or 0),
    }
    for prefix, network, sizes in (
        ("", generator, widths),
        ("critic_", critic, _widths(critic, r"b(\d+)\.conv0?\.weight")),
    ):
        options[f"{prefix}channel_base"] = max(side * width for side, width in sizes.items())
        options[f"{prefix}channel_max"] = max(sizes.values())
        if "mapping.embed.weight" in network.arrays or network is generator:
            options[f"{prefix}mapping_layers"] = len(_widths(network, r"mapping\.fc(\d+)\.weight"))
        if "mapping.fc0.weight" in network.arrays:
            options[f"{prefix}mapping_gain"] = network.attributes["mapping.fc0.bias_gain"]

    config = stylegan2.defaults()
    config.data.update(image_size=max(widths), channels=channels)
    if 0 < options["group"] < config.batch_size:
        config.batch_size -= config.batch_size % options["group"]
    z_dim = inputs - w_dim * bool(classes)
    loading.customise(config, {"model.z_dim": z_dim, loading.OPTIONS: options})
    facts = {"class_names": list(map(str, range(classes))), "channels": channels}
    return Manifest(config, facts, imported=True)


def _widths(network: Network, pattern: str) -> dict[int, int]:
    """The outputs of each layer whose weight matches `pattern`, by the number in its name."""
    matches = (re.fullmatch(pattern, name) for name in network.arrays)
    return {int(match[1]): len(network.arrays[match[0]]) for match in matches if match}


def _check_layers(snapshot: Snapshot, options: Mapping[str, Any]) -> None:
    """Refuses a setting that would change what a layer computes without changing its arrays."""
    for key, network in snapshot.items():
        gain = options.get("critic_mapping_gain" if key == "D" else "mapping_gain")
        for name, value in network.attributes.items():
            layer, _, attribute = name.rpartition(".")
            expected = {
                "architecture": options["critic"] if key == "D" else "skip",
                "activation": "linear" if layer.endswith(_LINEAR_LAYERS) else "lrelu",
                "conv_clamp": None if layer.endswith("skip") else options["clamp"] or None,
                "bias_gain": gain if layer.startswith("mapping.fc") else 1,
                "num_channels": 1,
            }.get(attribute, value)
            if value != expected:
                raise UserError(f"Its {key}.{name} is {value!r:.80}, not {expected!r}.")


def _state(snapshot: Snapshot, task: Task) -> arrays.Table:
    players = {}
    for key, name in _PLAYERS.items():
        shapes, found = task.state_shapes[name], to_variables(snapshot[key].arrays)
        wanted, given = arrays.flatten(shapes.variables | {HISTORY: {}}), arrays.flatten(found)
        if problem := arrays.shape_mismatch(wanted, given):
            raise UserError(f"In its {key}, {problem}.")
        if extra := given.keys() - wanted.keys():
            raise UserError(f"Its {key} also has {min(extra)}.")
        fresh = jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), shapes.optimizer_state)
        players[name] = shapes.replace(
            params=found.pop("params"), stats=found, optimizer_state=fresh
        )
    return arrays.flatten(players) | workdir.first_statistics(task)
