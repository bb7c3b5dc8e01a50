"""How any Flax module is built from a registry, initialised and called in training."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from jaxgan import user_code
from jaxgan.devices import Devices, Tree
from jaxgan.errors import UserError
from jaxgan.registry import Registry
from jaxgan.settings.values import plain

FROZEN = "frozen"  # The collection that is saved and exported, but never changed.
LOSSES = "losses"  # What a module sows here is added to its loss.
INTERMEDIATES = "intermediates"
# Far above any index that splitting a key reaches, so that the streams repeat no other draw.
_STREAMS = {"dropout": 2**30, "noise": 2**30 + 1}


@dataclasses.dataclass(frozen=True)
class Spec:
    """What a registered builder is told about the run."""

    shape: tuple[int, int, int]  # Height, width and channels of an image.
    classes: int  # 1 for an unconditional GAN.
    dtype: Any  # To compute in. Parameters stay float32.
    config: ConfigDict = dataclasses.field(compare=False, repr=False)
    device_kind: str
    input_channels: int = 0  # Of the pictures that a translator is given.
    scale: int = 1  # How many times smaller their sides are.


class Pass(NamedTuple):
    """What a module gives in training."""

    output: Any
    stats: dict[str, Tree]  # The next value of each collection that may change.
    sown_loss: jax.Array | None  # The sum of the means of all that it sowed in "losses".


def build(registry: Registry[Callable[..., Any]], name: str, spec: Spec) -> Any:
    """What the builder of that name makes from `spec` and `config.model.options`."""
    builder, options = registry[name], plain(spec.config.model.options)
    signature = inspect.signature(builder)
    try:
        signature.bind(spec, **options)
    except TypeError as error:
        raise UserError(
            f"config.model.options does not fit the {registry.kind} {name!r}: {error}. Its options "
            f"are: {', '.join(list(signature.parameters)[1:]) or 'none'}."
        ) from None
    with user_code.reporting_faults(f"Building the {registry.kind} {name!r} failed"):
        return builder(spec, **options)


def require(kind: type, low: float, high: float, **options: Any) -> None:
    """Checks the numbers that a builder got from `config.model.options`."""
    for name, value in options.items():
        if type(value) not in (int, kind) or not low <= value <= high:
            what = "a whole number" if kind is int else "a number"
            raise UserError(
                f"config.model.options.{name} is {value!r}, but must be {what} from {low:,} to "
                f"{high:,}."
            )


def streams(key: jax.Array) -> dict[str, jax.Array]:
    return {name: jax.random.fold_in(key, number) for name, number in _STREAMS.items()}


def initialize(module: nn.Module, key: jax.Array, *inputs: Any) -> tuple[Any, dict[str, Tree]]:
    """The module's output and its variables."""
    output, variables = module.init_with_output({"params": key, **streams(key)}, *inputs)
    return output, {name: each for name, each in variables.items() if name != LOSSES}


def apply(
    module: nn.Module, variables: Mapping[str, Tree], key: jax.Array, *inputs: Any, **options: Any
) -> Pass:
    """Any collection may be written, so that nothing which the module sows is lost unseen."""
    fixed = ["params", FROZEN] + [INTERMEDIATES] * ("capture_intermediates" not in options)
    output, changed = module.apply(
        variables, *inputs, rngs=streams(key), mutable=nn.DenyList(fixed), **options
    )
    stats = dict(changed)
    if unknown := stats.keys() - {*variables, LOSSES, INTERMEDIATES}:
        raise UserError(
            f"{type(module).__name__} writes to the collection {min(unknown)!r} only in training, "
            f"and nothing would read it. To add a value to the loss, sow it in {LOSSES!r}. To keep "
            "it, create the variable whether or not `train` is true."
        )
    means = [jnp.mean(each, dtype=jnp.float32) for each in jax.tree.leaves(stats.pop(LOSSES, ()))]
    return Pass(output, stats, jnp.stack(means).sum() if means else None)


def apply_training(
    module: nn.Module, variables: Mapping[str, Tree], key: jax.Array, *inputs: Any, **options: Any
) -> Pass:
    """For a network, whose argument after its inputs is `train`."""
    return apply(module, variables, key, *inputs, True, **options)


def keeping_rows_apart(devices: Devices) -> contextlib.AbstractContextManager:
    """While it is entered, the maps and vectors that any layer takes and gives are split by rows.

    So XLA gathers a sharded kernel where it is used. Left free, it would gather the batch instead.
    """

    def split(x: Any) -> Any:
        is_batch = isinstance(x, jax.Array) and x.ndim in (2, 4) and len(x) % devices.count == 0
        return devices.shard_batch(x) if is_batch else x

    def call(method: Callable, args: Any, kwargs: Any, context: Any) -> Any:
        if context.method_name != "__call__" or not args:
            return method(*args, **kwargs)
        return split(method(split(args[0]), *args[1:], **kwargs))

    return nn.intercept_methods(call)


def check(
    module: Any, what: str, call: str, inputs: tuple[Any, ...], output: tuple[int | None, ...]
) -> dict[str, Tree]:
    """Refuses a module that breaks the protocol, from shapes alone. Returns its variables' shapes.

    `what` names the module and `call` its arguments. None in `output` stands for any size.
    """
    if not isinstance(module, nn.Module):
        raise UserError(f"{what} must be an instance of a flax.linen module, not {module!r:.80}.")

    def both_passes(*inputs: Any) -> Tree:
        key = jax.random.key(0)
        evaluated, variables = initialize(module, key, *inputs, False)
        return evaluated, variables, *apply_training(module, variables, key, *inputs)[:2]

    with user_code.reporting_faults(f"{what} failed when called as {call}"):
        evaluated, variables, trained, changed = jax.eval_shape(both_passes, *inputs)
    for found in (evaluated, trained):
        shape = getattr(found, "shape", None)
        fits = shape is not None and len(shape) == len(output)
        if not fits or any(want not in (None, side) for want, side in zip(output, found.shape)):  # noqa: B905
            raise UserError(
                f"{what} returns {shape or type(found).__name__} for {output[0]} examples, but "
                f"must return one array of shape {str(output).replace('None', 'features')}."
            )
    for name, collection in changed.items():
        if _layout(collection) != _layout(variables[name]):
            raise UserError(
                f"{what} changes the names, shapes or types in its collection {name!r} when it "
                "trains. Create every variable in the same way whether or not `train` is true."
            )
    return variables


def _layout(tree: Tree) -> Tree:
    return jax.tree.map(lambda array: (array.shape, array.dtype), tree)
