"""A trained character LSTM, as users get it."""

import functools
import itertools
import math
import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.data.text.tokens import OPENING
from jaxgan.errors import UserError
from jaxgan.models.lstm import CharLSTM, Memory
from jaxgan.settings.language import MAX_SAMPLE_LENGTH
from jaxgan.tasks.base import Model, Signature, Task, Weights
from jaxgan.tasks.language import prompts
from jaxgan.tasks.language.copying import KnownText, plain

MOST_LINES = 10_000
_LONGEST_LINE = 10_000
_MOST_MISSES = 300
_DRAW = -1  # In a script, a place for the model to fill.
_BLOCK = 64  # Characters that one call of the compiled program reads or writes.

Carry = tuple[list[Memory], jax.Array]  # The state, and the character that comes next.


class _Drawing(NamedTuple):
    temperature: np.float32
    top_k: np.int32
    top_p: np.float32
    seed: np.uint32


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
        top_p: float = 1.0,
        seed: int = 0,
    ) -> str:
        """The prompt and `length` more characters. A temperature of 0 always takes the likeliest.

        Each is drawn from the `top_k` likeliest (0: from all), and from the fewest likeliest that
        together have a probability of `top_p`.
        """
        pieces = self.stream(
            prompt, length=length, temperature=temperature, top_k=top_k, top_p=top_p, seed=seed
        )
        return "".join(pieces)

    def stream(
        self,
        prompt: str = "",
        *,
        length: int = 500,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
    ) -> Iterator[str]:
        """The text of `sample`, in pieces as they are made."""
        _check_whole_number("length", length, MAX_SAMPLE_LENGTH)
        _check_whole_number("top_k", top_k, 2**31 - 1)
        _check_whole_number("seed", seed, 2**32 - 1)
        if not (isinstance(temperature, numbers.Real) and 0 <= float(temperature) < math.inf):
            raise UserError(f"temperature is {temperature!r}, but must be a number from 0 up.")
        if not (isinstance(top_p, numbers.Real) and 0 < float(top_p) <= 1):
            raise UserError(f"top_p is {top_p!r}, but must be above 0, and at most 1.")
        top_k = top_k or len(self.vocabulary)
        drawing = _Drawing(
            np.float32(temperature), np.int32(top_k), np.float32(top_p), np.uint32(seed)
        )
        return self._pieces(prompts.in_vocabulary(prompt, self.vocabulary), length, drawing)

    def lines(
        self, count: int, prompt: str = "", *, new: bool = False, source: str = "", **drawing: Any
    ) -> list[str]:
        """So many whole lines, none of them blank. `drawing` is as for `sample`, without `length`.

        They continue the prompt. With `new`, each is drawn apart and continues it by itself, and
        none repeats or is in the training text, or in the text `source`.
        """
        known = KnownText(self.task.config.data, source) if new else None
        return list(self.stream_lines(count, prompt, known, **drawing))

    def stream_lines(
        self, count: int, prompt: str, known: KnownText | None, seed: int = 0, **drawing: Any
    ) -> Iterator[str]:
        """The lines of `lines`, as they are made. They are new if a `known` text is given."""
        if not (isinstance(count, numbers.Integral) and 1 <= int(count) <= MOST_LINES):
            raise UserError(f"lines is {count!r}, but must be from 1 to {MOST_LINES:,}.")
        _check_whole_number("seed", seed, 2**32 - 1)
        if known is None:
            return itertools.islice(self._lines(prompt, seed=seed, **drawing), count)
        return self._new_lines(count, prompt, known, seed, drawing)

    def _lines(self, prompt: str, **drawing: Any) -> Iterator[str]:
        """From the prompt's last line on."""
        pieces = self.stream(prompt, length=MAX_SAMPLE_LENGTH, **drawing)
        unfinished, waited = next(pieces).rpartition("\n")[2], 0
        for piece in pieces:
            *ends, unfinished = (unfinished + piece).split("\n")
            yield from (found := [line for line in ends if line.strip()])
            if (waited := 0 if found else waited + len(piece)) > _LONGEST_LINE:
                raise UserError(
                    f"The model ended no line in {_LONGEST_LINE:,} characters. Raise the "
                    "temperature, or ask for a length in place of lines."
                )
        raise UserError(f"Those lines take over {MAX_SAMPLE_LENGTH:,} characters. Ask for fewer.")

    def _new_lines(
        self, count: int, prompt: str, known: KnownText, seed: int, drawing: dict[str, Any]
    ) -> Iterator[str]:
        seeds, seen, misses = np.random.default_rng(seed), set[str](), 0
        while len(seen) < count:
            line = next(self._lines(prompt, seed=seeds.integers(2**32), **drawing))
            if plain(line) not in seen and line not in known:
                seen.add(plain(line))
                misses = 0
                yield line
            elif (misses := misses + 1) == _MOST_MISSES:
                raise UserError(
                    f"After {len(seen):,} new lines, {_MOST_MISSES} in a row were copies or "
                    "repeats. Raise the temperature, or take an earlier step of the run."
                )

    def _pieces(self, prompt: str, length: int, drawing: _Drawing) -> Iterator[str]:
        yield prompt
        devices, end = self.task.devices, len(prompt) + length
        script = np.full(math.ceil(end / _BLOCK) * _BLOCK, _DRAW, np.int32)
        script[: len(prompt)] = [self.vocabulary.index(each) for each in prompt]
        blank = jax.tree.map(np.asarray, self.network.blank_memories(1))
        carry = devices.replicate((blank, np.int32(self.vocabulary.index(OPENING))))
        for start in range(0, end, _BLOCK):
            inputs = devices.replicate((script[start : start + _BLOCK], np.int32(start), drawing))
            carry, ids = _write(self.network, self.weights, carry, *inputs)
            drawn = devices.fetch(ids)[max(len(prompt) - start, 0) : end - start]
            yield "".join(self.vocabulary[each] for each in drawn)

    def signature(self) -> Signature:
        """From places in `vocabulary` to the logits of the character after each."""
        return Signature(
            lambda weights, ids: jnp.asarray(self.network.apply(weights, ids)),
            {"ids": ("batch, time", jnp.int32)},
        )


def _check_whole_number(name: str, value: int, most: int) -> None:
    if not (isinstance(value, numbers.Integral) and 0 <= int(value) <= most):
        raise UserError(f"{name} is {value!r}, but must be a whole number from 0 to {most:,}.")


@functools.partial(jax.jit, static_argnums=0)
def _write(
    network: CharLSTM,
    weights: Weights,
    carry: Carry,
    script: jax.Array,
    start: jax.Array,
    drawing: _Drawing,
) -> tuple[Carry, jax.Array]:
    """Fills the gaps of a block of the script, which begins at the place `start`."""
    key = jax.random.key(drawing.seed)

    def step(carry: Carry, now: tuple[jax.Array, jax.Array]) -> tuple[Carry, jax.Array]:
        (memories, previous), (place, given) = carry, now
        memories, rows = network.apply(weights, memories, previous[None], method="step")
        drawn = _draw(jnp.asarray(rows)[0], jax.random.fold_in(key, place), drawing)
        chosen = jnp.where(given == _DRAW, drawn, given)
        return (memories, chosen), chosen

    return jax.lax.scan(step, carry, (start + jnp.arange(len(script)), script))


def _draw(logits: jax.Array, key: jax.Array, drawing: _Drawing) -> jax.Array:
    likeliest = jnp.argsort(-logits)
    allowed = jnp.arange(len(logits)) < drawing.top_k  # By rank, so ties cannot add choices.
    tempered = logits[likeliest] / jnp.maximum(drawing.temperature, 1e-6)
    chances = jax.nn.softmax(tempered, where=allowed)
    allowed &= (jnp.cumsum(chances) - chances < drawing.top_p) | (drawing.top_p == 1)
    # The largest of logits + T * Gumbel noise is a draw at temperature T, even when T is 0.
    scores = logits + drawing.temperature * jax.random.gumbel(key, logits.shape)
    return likeliest[jnp.argmax(jnp.where(allowed, scores[likeliest], -jnp.inf))]
