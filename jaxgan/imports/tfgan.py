"""Reading the checkpoints of TF-GAN's Self-Attention GAN."""

import re
from collections.abc import Mapping

import jax
import numpy as np
from etils import epath

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.imports import workdir
from jaxgan.io import files
from jaxgan.settings import gan, loading
from jaxgan.tasks.base import Facts, Task
from jaxgan.training.workdir import arrays
from jaxgan.training.workdir.manifest import Manifest

Variables = Mapping[str, np.ndarray]

_G, _D = "Generator/generator/", "Discriminator/discriminator/"
_LAYERS = {
    _G: {"dense": "g_snh0/dense", "norm": "g_bn", "to_image": "g_snconv_last/g_snconv_last"},
    _D: {"dense": "d_sn_linear/dense", "projection": "d_embedding"},
}
_PROJECTIONS = {"query": "theta", "key": "phi", "value": "g", "output": "attn"}
_CONVOLUTIONS = {"conv1": 1, "conv2": 2, "shortcut": 3}
_ADAM_SLOTS = {"mu": "/Adam", "nu": "/Adam_1"}
_SPECTRAL = "/spectral_normalize/spectral_norm/spectral_norm_u"


def import_checkpoint(checkpoint: str, out: epath.PathLike) -> tuple[int, dict[str, int]]:
    """Returns the step, and the config's sizes where they are not the default."""
    workdir.check_folder(out)
    variables = read_variables(checkpoint)
    config = gan.defaults()
    gan.resize_imagenet_as_tfgan(config)
    try:
        sizes, facts = infer_sizes(variables)
        sizes = {key: value for key, value in sizes.items() if config[key] != value}
        loading.customise(config, sizes)
        manifest = Manifest(config, facts, imported=True)
        state = convert(variables, manifest.task(Devices.of(jax.local_devices()[:1])))
    except (KeyError, ValueError) as error:
        raise UserError(
            f"{checkpoint} is not a whole checkpoint of TF-GAN's Self-Attention GAN: "
            f"{'it lacks ' * isinstance(error, KeyError)}{error}. Its variables begin with "
            f"{', '.join(sorted(variables)[:3])}."
        ) from error
    step = int(variables["global_step"])
    workdir.write(out, manifest, step, state)
    return step, sizes


def infer_sizes(variables: Variables) -> tuple[dict[str, int], Facts]:
    z_dim, _ = variables[f"{_G}g_snh0/dense/kernel"].shape
    *_, width, channels = variables[f"{_G}g_snconv_last/g_snconv_last/kernel"].shape
    classes, critic_features = variables[f"{_D}d_embedding/embedding_map"].shape
    critic_width = 0 if critic_features == 16 * width else critic_features // 16
    sizes = {"model.z_dim": z_dim, "model.width": width, "model.critic_width": critic_width}
    return sizes, {"class_names": list(map(str, range(classes))), "channels": channels}


def convert(variables: Variables, task: Task) -> arrays.Table:
    """The whole state. The averaged generator starts as a copy of the generator."""
    state = workdir.first_statistics(task)
    for name, wanted in arrays.flatten(task.state_shapes).items():
        if name not in state:
            theirs = tf_name(name)
            array = np.asarray(variables[theirs], wanted.dtype)
            array = array.T if "embedding_map" in theirs else array
            if array.squeeze().shape != tuple(side for side in wanted.shape if side != 1):
                raise ValueError(f"{theirs} has the unexpected shape {array.shape}")
            state[name] = np.ascontiguousarray(array).reshape(wanted.shape)
    return state


def tf_name(name: str) -> str:
    """TensorFlow's name for an array of the state, such as critic.params.dense.bias."""
    player, part, *path = name.split(".")
    network = _D if player == "critic" else _G
    if part == "params":
        return _parameter(network, *path)
    if part == "optimizer_state":
        _, slot, *path = path
        return "global_step" if slot == "count" else _parameter(network, *path) + _ADAM_SLOTS[slot]
    collection, *layer, leaf = path
    if collection == "batch_stats":
        return _parameter(network, *layer, f"moving_{leaf}")
    kernel = _parameter(network, *layer, "kernel")
    scope = kernel.rpartition("/")[0]
    return (scope if layer == ["projection"] else f"{scope}/{kernel}") + _SPECTRAL


def _parameter(network: str, layer: str, *rest: str) -> str:
    letter = "g" if network == _G else "d"
    if layer == "attention":
        inner = "sigma_ratio" if rest == ("gate",) else f"sn_conv_{_PROJECTIONS[rest[0]]}/weights"
        return f"{network}{letter}_ops/{inner}"
    if layer in _LAYERS[network]:
        leaf = "embedding_map" if layer == "projection" else rest[0]
        return f"{network}{_LAYERS[network][layer]}/{leaf}"
    inner, leaf = rest
    block = "d_optimized_block1" if (letter, layer) == ("d", "block1") else f"{letter}_{layer}"
    if inner.startswith("norm"):
        return f"{network}{block}/cbn_{int(inner[-1]) - 1}/{leaf}"
    conv = f"{'snconv' if network == _G else 'sn_conv'}{_CONVOLUTIONS[inner]}"
    return f"{network}{block}/{conv}/{conv}/{leaf}"


def read_variables(checkpoint: str) -> Variables:
    prefix = files.absolute(re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", checkpoint))
    if prefix.is_dir():
        # Its `checkpoint` file names paths that are wrong once the folder has been copied.
        indexes = sorted(prefix.glob("*.index"), key=lambda path: (len(path.name), path.name))
        prefix = prefix / indexes[-1].stem if indexes else prefix
    if not epath.Path(f"{prefix}.index").exists():
        raise UserError(
            f"There is no TensorFlow checkpoint at {checkpoint}. Name a folder that holds "
            "model.ckpt-STEP.index, or that file."
        )
    if set("[\\") & set(str(prefix)):
        raise UserError(
            f"TensorFlow cannot read {prefix}, since it reads a bracket or a backslash as part of "
            "a pattern. Rename that folder."
        )
    import tensorflow as tf

    try:
        reader = tf.train.load_checkpoint(str(prefix))
        return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
    except (tf.errors.OpError, RuntimeError, IndexError) as error:
        raise UserError(
            f"Cannot read {prefix}: {str(error).splitlines()[0]}. Copy its .index and .data files "
            "again."
        ) from error
