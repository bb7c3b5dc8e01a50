"""Exports: weights and config, with a standalone program beside them if asked."""

import errno
import functools
import os

import jax
from etils import epath

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.io import files, outputs
from jaxgan.tasks.base import Signature, Weights
from jaxgan.training.workdir.manifest import Manifest
from jaxgan.training.workdir.stored import WEIGHTS_FILE, encode_weights, read_stored

_PLATFORMS = ("cpu", "cuda", "tpu")
_FILES = r"config\.json|model\.\w+|(saved_model|fingerprint)\.c?pb.*|variables/.*"


def export(
    model: epath.PathLike, out: epath.PathLike, kind: str = "safetensors", step: int | None = None
) -> int:
    """Returns the step exported. `jaxgan.load` opens an export of any kind."""
    folder = files.absolute(out)
    outputs.check_folder(out, _FILES)
    if kind == "saved_model" and set("[\\") & set(str(folder)):
        raise UserError(
            f"TensorFlow cannot load a SavedModel from {folder}, since it reads a bracket or a "
            "backslash as part of a pattern. Choose another --out."
        )
    stored = read_stored(model, Devices.of(jax.local_devices()[:1]), step)
    manifest = Manifest(stored.task.config, stored.task.facts, kind, stored.step)
    if kind not in ("safetensors", *_PROGRAM_WRITERS):
        raise UserError(
            f"The format is {kind!r}, but must be safetensors, stablehlo or saved_model."
        )
    with outputs.filling(out, _FILES):
        if kind in _PROGRAM_WRITERS:
            _PROGRAM_WRITERS[kind](folder, _portable(manifest, stored.weights), stored.weights)
        files.write_bytes(folder / WEIGHTS_FILE, encode_weights(stored.task, stored.weights))
        manifest.write(folder)  # Last, so that an export cut short never looks whole.
    return stored.step


def _portable(manifest: Manifest, weights: Weights) -> Signature:
    """The model's function in float32 and with plain convolutions, which suit any device."""
    plain = {"precision": "float32", "folding": "literal"}
    config = manifest.config.copy_and_resolve_references()
    config.update({key: value for key, value in plain.items() if key in config})
    task = Manifest(config, manifest.facts).task(Devices.of(jax.local_devices()[:1]))
    return task.model(weights).signature()


def _input_shapes(signature: Signature) -> list[jax.ShapeDtypeStruct]:
    scope = jax.export.SymbolicScope()
    return [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), dtype)
        for shape, dtype in signature.inputs.values()
    ]


def _write_stablehlo(folder: epath.Path, signature: Signature, weights: Weights) -> None:
    function = jax.jit(functools.partial(signature.apply, jax.device_put(weights)))
    exported = jax.export.export(function, platforms=_PLATFORMS)(*_input_shapes(signature))
    files.write_bytes(folder / "model.stablehlo", bytes(exported.serialize()))


def _write_saved_model(folder: epath.Path, signature: Signature, weights: Weights) -> None:
    import tensorflow as tf
    from jax.experimental import jax2tf

    module = tf.Module()
    module.weights = [tf.Variable(array, trainable=False) for array in jax.tree.leaves(weights)]
    structure = jax.tree.structure(weights)
    converted = jax2tf.convert(
        lambda leaves, *inputs: signature.apply(jax.tree.unflatten(structure, leaves), *inputs),
        polymorphic_shapes=[None, *(shape for shape, _ in signature.inputs.values())],
        native_serialization_platforms=_PLATFORMS,
        with_gradient=False,
    )
    specs = [
        tf.TensorSpec([n if isinstance(n, int) else None for n in each.shape], each.dtype, name)
        for name, each in zip(signature.inputs, _input_shapes(signature), strict=True)
    ]
    module.__call__ = tf.function(
        lambda *inputs: converted(list(module.weights), *inputs), specs, autograph=False
    )
    try:
        tf.saved_model.save(module, str(folder), signatures=module.__call__)
    except tf.errors.OpError as error:
        # TensorFlow has its own types for a full disk and the like, but quotes the system's words.
        for code in errno.errorcode if not files.is_remote(folder) else ():
            if f"; {os.strerror(code)}" in error.message:
                raise OSError(code, os.strerror(code), str(folder)) from error
        raise


_PROGRAM_WRITERS = {"stablehlo": _write_stablehlo, "saved_model": _write_saved_model}
