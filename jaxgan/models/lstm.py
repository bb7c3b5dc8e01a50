"""A character LSTM whose time loop holds only what depends on the step before.

Input projections, and the gradients of inputs and weights, are each one product over all times.
Arrays inside are time-major. Gates are ordered input, candidate, forget, output.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

Memory = tuple[jax.Array, jax.Array]  # A layer's cell (always float32) and output, [batch, units].
Gates = tuple[jax.Array, ...]

FORGET_BIAS = 1.0  # Added at run time, as in TensorFlow's cell, and so not in the stored bias.


def _product(rows: jax.Array, matrix: jax.Array) -> jax.Array:
    """rows @ matrix.T in float32. A CPU repacks the right operand on each call: keep it small."""
    contract_last = (((1,), (1,)), ((), ()))
    columns = jax.lax.dot_general(matrix, rows, contract_last, preferred_element_type=jnp.float32)
    # Without the barrier, a CPU's compiler swaps the operands back to save this transpose.
    return jax.lax.platform_dependent(
        columns, cpu=jax.lax.optimization_barrier, default=lambda x: x
    ).T


def _kernel_gradient(inputs: jax.Array, d_outputs: jax.Array) -> jax.Array:
    """Summed over the leading axes in their stored order, so that the gates are not transposed."""
    leading = tuple(range(inputs.ndim - 1))
    return jax.lax.dot_general(inputs, d_outputs, ((leading, leading), ((), ())))


@jax.custom_vjp
def _project(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
    return inputs @ kernel


_project.defvjp(
    lambda inputs, kernel: (inputs @ kernel, (inputs, kernel)),
    lambda saved, d: (jnp.einsum("...g,ug->...u", d, saved[1]), _kernel_gradient(saved[0], d)),
)


def _advance(memory: Memory, projected: jax.Array, kernel_t: jax.Array) -> tuple[Memory, Gates]:
    cell, output = memory
    i, j, f, o = jnp.split(projected + _product(output, kernel_t), 4, axis=-1)
    i, j, f, o = nn.sigmoid(i), jnp.tanh(j), nn.sigmoid(f + FORGET_BIAS), nn.sigmoid(o)
    cell = f * cell + i * j
    return (cell, (o * jnp.tanh(cell)).astype(output.dtype)), (i, j, f, o)


def _blank(batch: int, units: int, dtype: DTypeLike) -> Memory:
    return jnp.zeros((batch, units), jnp.float32), jnp.zeros((batch, units), dtype)


@jax.custom_vjp
def recur(projected: jax.Array, kernel: jax.Array) -> jax.Array:
    """Outputs [time, batch, units] from blank memory, given inputs [time, batch, 4 * units].

    Autodiff would add to the kernel's gradient, and sum that over devices, at every time step.
    """
    return _recur_forward(projected, kernel)[0]


def _recur_forward(projected: jax.Array, kernel: jax.Array) -> tuple[jax.Array, tuple]:
    kernel_t = kernel.T

    def step(memory: Memory, projected: jax.Array) -> tuple[Memory, tuple]:
        after, gates = _advance(memory, projected, kernel_t)
        return after, (after[1], memory[0], gates)

    blank = _blank(projected.shape[1], kernel.shape[0], kernel.dtype)
    _, (outputs, cells_before, gates) = jax.lax.scan(step, blank, projected)
    return outputs, (kernel, outputs, cells_before, gates)


def _recur_backward(saved: tuple, d_outputs: jax.Array) -> tuple[jax.Array, jax.Array]:
    kernel, outputs, cells_before, gates = saved

    def step(d_memory: Memory, now: tuple) -> tuple[Memory, jax.Array]:
        d_emitted, cell_before, (i, j, f, o) = now
        squashed = jnp.tanh(f * cell_before + i * j)
        d_output = d_memory[1] + d_emitted
        d_cell = d_memory[0] + d_output * o * (1 - squashed**2)
        d_gates = [
            d_cell * j * i * (1 - i),
            d_cell * i * (1 - j**2),
            d_cell * cell_before * f * (1 - f),
            d_output * squashed * o * (1 - o),
        ]
        d_projected = jnp.concatenate(d_gates, axis=-1).astype(kernel.dtype)
        return (d_cell * f, _product(d_projected, kernel)), d_projected

    blank = _blank(outputs.shape[1], outputs.shape[2], jnp.float32)
    _, d_projected = jax.lax.scan(step, blank, (d_outputs, cells_before, gates), reverse=True)
    # Shifting the outputs copies a quarter of what slicing the gradients would.
    outputs_before = jnp.concatenate([jnp.zeros_like(outputs[:1]), outputs[:-1]])
    return d_projected, _kernel_gradient(outputs_before, d_projected)


recur.defvjp(_recur_forward, _recur_backward)


class Layer(nn.Module):
    units: int
    dtype: DTypeLike

    def setup(self) -> None:
        # The two halves of one Glorot-uniform [2 * units, 4 * units] kernel.
        initial = nn.initializers.variance_scaling(5 / 6, "fan_avg", "uniform")
        shape = (self.units, 4 * self.units)
        self.input_kernel = self.param("input_kernel", initial, shape).astype(self.dtype)
        self.recurrent_kernel = self.param("recurrent_kernel", initial, shape).astype(self.dtype)
        self.bias = self.param("bias", nn.initializers.zeros, shape[1:]).astype(self.dtype)

    def project(self, inputs: jax.Array) -> jax.Array:
        return _project(inputs.astype(self.dtype), self.input_kernel) + self.bias

    def __call__(self, projected: jax.Array) -> jax.Array:
        return recur(projected, self.recurrent_kernel)

    def step(self, memory: Memory, inputs: jax.Array) -> Memory:
        return _advance(memory, self.project(inputs), self.recurrent_kernel.T)[0]


class CharLSTM(nn.Module):
    """An embedding, stacked LSTM layers and a dense layer to float32 logits."""

    vocabulary_size: int
    units: int = 1024
    layers: int = 2
    dropout: float = 0.0
    embedding_gain: float = 1.0
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        initial = nn.initializers.orthogonal(self.embedding_gain)
        self.embedding = self.param("embedding", initial, (self.vocabulary_size, self.units))
        self.layer = [Layer(self.units, self.dtype) for _ in range(self.layers)]
        self.drop = nn.Dropout(self.dropout)
        self.logits = nn.Dense(
            self.vocabulary_size, dtype=self.dtype, kernel_init=nn.initializers.orthogonal()
        )

    def __call__(self, ids: jax.Array, train: bool = False) -> jax.Array:
        """Logits [batch, time, vocabulary] of what follows each of `ids`, from blank memory."""
        first, *others = self.layer
        outputs = first(self._project_characters(ids.T))
        for layer in others:
            outputs = layer(layer.project(self.drop(outputs, deterministic=not train)))
        logits = self.logits(self.drop(outputs, deterministic=not train))
        return logits.astype(jnp.float32).swapaxes(0, 1)

    def step(self, memories: list[Memory], ids: jax.Array) -> tuple[list[Memory], jax.Array]:
        """Reads one character a row. Gives the new memories and logits [batch, vocabulary]."""
        outputs = jnp.take(self.embedding, ids, axis=0)
        after = []
        for layer, memory in zip(self.layer, memories, strict=True):
            after.append(layer.step(memory, outputs))
            _, outputs = after[-1]
        return after, self.logits(outputs).astype(jnp.float32)

    @nn.nowrap
    def blank_memories(self, batch: int) -> list[Memory]:
        return [_blank(batch, self.units, self.dtype)] * self.layers

    def _project_characters(self, ids: jax.Array) -> jax.Array:
        if self.vocabulary_size > self.units:
            return self.layer[0].project(jnp.take(self.embedding, ids, axis=0))
        # Project the table, not the text. Looking up by a product spares the gradient a scatter.
        table = self.layer[0].project(self.embedding)
        return _project(nn.one_hot(ids, self.vocabulary_size, dtype=self.dtype), table)
