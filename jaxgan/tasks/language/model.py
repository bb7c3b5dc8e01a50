"""A trained character LSTM, as users get it."""

import functools
import math
import numbers

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.data.text.text_files import normalize
from jaxgan.data.text.tokens import OPENING, name_characters
from jaxgan.errors import UserError
from jaxgan.models.lstm import CharLSTM, Memory
from jaxgan.settings.language import MAX_SAMPLE_LENGTH
from jaxgan.tasks.base import Model, Signature, Task, Weights

_DRAW = -1  # In a script, a place for the model to fill.
_SCRIPT_BLOCK = 256  # Scripts are padded to a multiple, so that similar lengths compile once.


class LanguageModel(Model):
    def __init__(self, task: Task, weights: Weights, network: CharLSTM) -> None:
        super().__init__(task, weights)
        self.network = network
        self.vocabulary: str = task.facts["vocabulary"]

    def sample(
        self,
        prompt: str = "",
        *,
        length: int = 500,
        temperature: float = 1.0,
        top_k: int = 0,
        seed: int = 0,
    ) -> str:
        """The prompt and `length` more characters, each one of the `top_k` likeliest (0: of all).

        A temperature of 0 always takes the likeliest.
        """
        _check_whole_number("length", length, MAX_SAMPLE_LENGTH)
        _check_whole_number("top_k", top_k, 2**31 - 1)
        _check_whole_number("seed", seed, 2**32 - 1)
        if not (isinstance(temperature, numbers.Real) and 0 <= float(temperature) < math.inf):
            raise UserError(f"temperature is {temperature!r}, but must be a number from 0 up.")
        given = encode_prompt(prompt, self.vocabulary)
        end = len(given) + length
        script = np.full(math.ceil((end + 1) / _SCRIPT_BLOCK) * _SCRIPT_BLOCK, _DRAW, np.int32)
        script[: len(given) + 1] = [self.vocabulary.index(OPENING), *given]
        choices = min(top_k or len(self.vocabulary), len(self.vocabulary))
        devices = self.task.devices
        inputs = (script, np.float32(temperature), np.int32(choices), np.uint32(seed))
        ids = devices.fetch(_write(self.network, self.weights, *devices.replicate(inputs)))
        return prompt + "".join(self.vocabulary[each] for each in ids[len(given) : end])

    def signature(self) -> Signature:
        """From places in `vocabulary` to the logits of the character after each."""
        return Signature(
            lambda weights, ids: jnp.asarray(self.network.apply(weights, ids)),
            {"ids": ("batch, time", jnp.int32)},
        )


def encode_prompt(prompt: str, vocabulary: str, name: str = "The prompt") -> list[int]:
    if not isinstance(prompt, str):
        raise UserError(f"{name} must be a string, not {type(prompt).__name__}.")
    if len(prompt) > MAX_SAMPLE_LENGTH:
        raise UserError(f"{name} has {len(prompt):,} characters; keep it to {MAX_SAMPLE_LENGTH:,}.")
    prompt = normalize(prompt)
    if unknown := [each for each in prompt if each not in vocabulary]:
        raise UserError(
            f"{name} has characters that are not in the training text: "
            f"{name_characters(unknown)}. Remove or replace them."
        )
    return [vocabulary.index(each) for each in prompt]


def _check_whole_number(name: str, value: int, most: int) -> None:
    if not (isinstance(value, numbers.Integral) and 0 <= int(value) <= most):
        raise UserError(f"{name} is {value!r}, but must be a whole number from 0 to {most:,}.")


@functools.partial(jax.jit, static_argnums=0)
def _write(
    network: CharLSTM,
    weights: Weights,
    script: jax.Array,
    temperature: jax.Array,
    choices: jax.Array,
    seed: jax.Array,
) -> jax.Array:
    """All of `script` after its first id, with the gaps filled."""
    key = jax.random.key(seed)
    allowed = jnp.arange(network.vocabulary_size) < choices  # By rank, so ties cannot add choices.
    Carry = tuple[list[Memory], jax.Array]

    def step(carry: Carry, now: tuple[jax.Array, jax.Array]) -> tuple[Carry, jax.Array]:
        (memories, previous), (place, given) = carry, now
        memories, rows = network.apply(weights, memories, previous[None], method="step")
        logits = jnp.asarray(rows)[0]
        # The largest of logits + T * Gumbel noise is a draw at temperature T, even when T is 0.
        noise = jax.random.gumbel(jax.random.fold_in(key, place), logits.shape)
        likeliest = jnp.argsort(-logits)
        scores = (logits + temperature * noise)[likeliest]
        drawn = likeliest[jnp.argmax(jnp.where(allowed, scores, -jnp.inf))]
        chosen = jnp.where(given == _DRAW, drawn, given)
        return (memories, chosen), chosen

    start = (network.blank_memories(1), script[0])
    return jax.lax.scan(step, start, (jnp.arange(len(script) - 1), script[1:]))[1]
