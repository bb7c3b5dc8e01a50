"""A model's function as a program that runs without jaxgan: StableHLO, SavedModel or LiteRT."""

import contextlib
import errno
import functools
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.extend.core import jaxpr_as_fun

from jaxgan.errors import UserError
from jaxgan.io import files
from jaxgan.tasks.base import Signature, Weights

_log = logging.getLogger(__name__)

_PLATFORMS = ("cpu", "cuda", "tpu")
_LITERT_TOLERANCE = 0.01  # About one level of a pixel. Rounding alone stays far below it.


@contextlib.contextmanager
def without_source_locations() -> Iterator[None]:
    """JAX would note beside each operation the paths of the files that made it."""
    option = "jax_traceback_in_locations_limit"
    before = jax.config.values[option]
    jax.config.update(option, 0)
    try:
        yield
    finally:
        jax.config.update(option, before)


def write_stablehlo(folder: epath.Path, signature: Signature, weights: Weights) -> None:
    function = jax.jit(functools.partial(signature.apply, jax.device_put(weights)))
    exported = jax.export.export(function, platforms=_PLATFORMS)(*_inputs(signature).values())
    files.write_bytes(folder / "model.stablehlo", bytes(exported.serialize()))


def write_saved_model(folder: epath.Path, signature: Signature, weights: Weights) -> None:
    import tensorflow as tf

    module = _tensorflow_module(signature, weights, _PLATFORMS)
    try:
        tf.saved_model.save(module, str(folder), signatures=module.__call__)
    except tf.errors.OpError as error:
        # TensorFlow has its own types for a full disk and the like, but quotes the system's words.
        for code in errno.errorcode if not files.is_remote(folder) else ():
            if f"; {os.strerror(code)}" in error.message:
                raise OSError(code, os.strerror(code), str(folder)) from error
        raise


def write_litert(folder: epath.Path, signature: Signature, weights: Weights) -> None:
    """For one example at a time, since LiteRT's fast kernels need fixed shapes."""
    single = Signature(
        signature.apply,
        {
            name: (shape.replace("batch", "1"), dtype)
            for name, (shape, dtype) in signature.inputs.items()
        },
    )
    for name, each in _inputs(single).items():
        if any(map(jax.export.is_symbolic_dim, each.shape)):
            raise UserError(
                f"A LiteRT export has fixed shapes, but this model's input {name!r} has the shape "
                f"[{signature.inputs[name][0]}]. Use the format stablehlo or saved_model."
            )
    _log.info("Converting the model to LiteRT's format.")
    content = _convert_to_litert(single, weights)
    _check_litert(content, single, weights)
    files.write_bytes(folder / "model.tflite", content)


def _with_constants_folded(signature: Signature, *arguments: Any) -> dict[str, jax.Array]:
    """LiteRT cannot run JAX's random generator, so noise from a fixed key is drawn here."""
    traced = jax.make_jaxpr(signature.apply)(*arguments)
    with jax.ensure_compile_time_eval():
        (output,) = jaxpr_as_fun(traced)(*jax.tree.leaves(arguments))
    return {"output": output}


def _convert_to_litert(signature: Signature, weights: Weights) -> bytes:
    import tensorflow as tf
    from tensorflow.lite.python.convert import ConverterError

    folded = Signature(functools.partial(_with_constants_folded, signature), signature.inputs)
    # Lowered for a CPU, some convolutions would become the matrix products that only XLA prefers.
    module = _tensorflow_module(folded, weights, ["tpu"])
    function = module.__call__.get_concrete_function()
    try:
        return tf.lite.TFLiteConverter.from_concrete_functions([function], module).convert()
    except ConverterError as error:
        raise _unfit_for_litert(str(error)) from error


def _check_litert(content: bytes, signature: Signature, weights: Weights) -> None:
    """Runs the model once, since the converter passes on operations that LiteRT cannot run."""
    import tensorflow as tf

    rng = np.random.default_rng(0)
    # Integers may be class numbers, of which only 0 is sure to exist.
    spreads = {"f": (-2, 2), "u": (0, 256)}
    inputs = {
        name: rng.uniform(*spreads.get(each.dtype.kind, (0, 0)), each.shape).astype(each.dtype)
        for name, each in _inputs(signature).items()
    }
    kernels = tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        with warnings.catch_warnings(action="ignore"):  # It recommends a package of its own.
            runtime = tf.lite.Interpreter(
                model_content=content, experimental_op_resolver_type=kernels
            )
        found = runtime.get_signature_runner()(**inputs)["output"]
    except (RuntimeError, ValueError) as error:
        raise _unfit_for_litert(str(error)) from error
    with jax.default_matmul_precision("highest"):  # An accelerator would round the factors.
        wanted = jax.jit(signature.apply)(weights, *inputs.values())
    difference = np.abs(found - wanted).max()
    if not difference <= _LITERT_TOLERANCE * max(1, np.abs(wanted).max()):
        raise _unfit_for_litert(f"Its output differs from JAX's by {difference:.2g}.")
    _log.info("On a trial input, LiteRT's output is within %.1e of JAX's.", difference)


def _unfit_for_litert(reason: str) -> UserError:
    first_line = reason.split("error: ", 1)[-1].strip().partition("\n")[0][:200]
    return UserError(
        f"LiteRT cannot run this model: {first_line}\nUse the format stablehlo or saved_model."
    )


def _inputs(signature: Signature) -> dict[str, jax.ShapeDtypeStruct]:
    scope = jax.export.SymbolicScope()
    return {
        name: jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), dtype)
        for name, (shape, dtype) in signature.inputs.items()
    }


def _tensorflow_module(signature: Signature, weights: Weights, platforms: Sequence[str]) -> Any:
    import tensorflow as tf
    from jax.experimental import jax2tf

    module = tf.Module()
    module.weights = [tf.Variable(array, trainable=False) for array in jax.tree.leaves(weights)]
    structure = jax.tree.structure(weights)
    converted = jax2tf.convert(
        lambda leaves, *inputs: signature.apply(jax.tree.unflatten(structure, leaves), *inputs),
        polymorphic_shapes=[None, *(shape for shape, _ in signature.inputs.values())],
        native_serialization_platforms=platforms,
        with_gradient=False,
    )
    specs = [
        tf.TensorSpec([n if isinstance(n, int) else None for n in each.shape], each.dtype, name)
        for name, each in _inputs(signature).items()
    ]
    module.__call__ = tf.function(
        lambda *inputs: converted(list(module.weights), *inputs), specs, autograph=False
    )
    return module
