"""Checks of SAGAN's convolutions, one layer at a time, in every folding form."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.models.conv import folding
from jaxgan.selftest.checks import (
    Check,
    compiler_options,
    matmul_precision,
    relative_errors,
    run_check,
)

FORMS = ("literal", "dilated", "transposed", "phases", "products")

# Float32 rounds at 6e-8, but a GPU may convolve by Fourier transforms, which lose some digits.
_FLOAT32_BOUND = 1e-3
# Bfloat16 rounds at 4e-3, in the inputs, the partial sums of a form and the result.
_BFLOAT16_BOUND = 3e-2


class _Layer(NamedTuple):
    operation: str  # A function of `folding`.
    size: int
    inputs: int
    outputs: int

    def __str__(self) -> str:
        return f"{self.operation} {self.size}x{self.size}, {self.inputs} to {self.outputs} channels"

    def arguments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An input, a kernel, and a gradient of the output."""
        side = {"upsample_and_convolve": 16, "convolve_and_downsample": 4}.get(self.operation, 8)
        rng = np.random.default_rng(0)
        kernel = rng.standard_normal((self.size, self.size, self.inputs, self.outputs), np.float32)
        x = rng.standard_normal((2, 8, 8, self.inputs), np.float32)
        return x, kernel, rng.standard_normal((2, side, side, self.outputs), np.float32)


# Each form has separate code for images, shortcuts, shallow maps and deep maps.
_LAYERS = [
    _Layer("convolve", 3, 3, 32),
    _Layer("convolve", 3, 32, 3),
    _Layer("convolve", 3, 16, 16),
    _Layer("convolve", 3, 128, 128),
    *(
        _Layer(operation, *shape)
        for operation in ("upsample_and_convolve", "convolve_and_downsample")
        for shape in ((1, 32, 24), (3, 32, 24), (3, 512, 512))
    ),
]


def check_layers(default_form: str) -> Iterator[Check]:
    """Compares values and both gradients, on each host's first device."""
    results = functools.cache(_results)

    def against_numpy() -> dict[str, float]:
        wanted = {f"value of {layer}": _by_numpy(layer) for layer in _LAYERS}
        return relative_errors(results("literal", "float32"), wanted)

    def against_literal(form: str, dtype: str) -> dict[str, float]:
        return relative_errors(results(form, dtype), results("literal", "float32"))

    yield run_check("layers: literal against NumPy", _FLOAT32_BOUND, against_numpy)
    for form in FORMS[1:]:
        measure = functools.partial(against_literal, form, "float32")
        yield run_check(f"layers: {form} against literal", _FLOAT32_BOUND, measure)
    measure = functools.partial(against_literal, default_form, "bfloat16")
    yield run_check("layers: bfloat16 against float32", _BFLOAT16_BOUND, measure)


def _results(form: str, dtype: str) -> dict[str, np.ndarray]:
    def compute(arguments: list[tuple[jax.Array, ...]]) -> dict[str, jax.Array]:
        results = {}
        for layer, (x, kernel, gradient) in zip(_LAYERS, arguments, strict=True):
            operation = functools.partial(getattr(folding, layer.operation), form=form)
            value, pull_back = jax.vjp(operation, jnp.asarray(x, dtype), kernel)
            of_x, of_kernel = pull_back(gradient.astype(dtype))
            results[f"value of {layer}"] = value
            results[f"input gradient of {layer}"] = of_x
            results[f"kernel gradient of {layer}"] = of_kernel
        return results

    with matmul_precision(dtype):
        jitted = jax.jit(compute, compiler_options=compiler_options())
        return jax.device_get(jitted([layer.arguments() for layer in _LAYERS]))


def _by_numpy(layer: _Layer) -> np.ndarray:
    """Computes the layer from its definition, using neither the device nor `folding`."""
    x, kernel, _ = layer.arguments()
    if layer.operation == "upsample_and_convolve":
        x = x.repeat(2, axis=1).repeat(2, axis=2)
    margin = (layer.size // 2,) * 2
    padded = np.pad(x.astype(np.float64), ((0, 0), margin, margin, (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[:2], axis=(1, 2))
    y = np.tensordot(windows, kernel, axes=((4, 5, 3), (0, 1, 2)))
    if layer.operation == "convolve_and_downsample":
        n, height, width, channels = y.shape
        y = y.reshape(n, height // 2, 2, width // 2, 2, channels).mean(axis=(2, 4))
    return y
