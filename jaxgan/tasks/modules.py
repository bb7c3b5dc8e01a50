"""How any Flax module is built from a registry, initialised and called in training."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
from ml_collections import ConfigDict

from jaxgan import user_code
from jaxgan.devices import Tree
from jaxgan.errors import UserError
from jaxgan.registry import Registry
from jaxgan.settings.values import plain

FROZEN = "frozen"  # The collection that is saved and exported, but never changed.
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


def streams(key: jax.Array) -> dict[str, jax.Array]:
    return {name: jax.random.fold_in(key, number) for name, number in _STREAMS.items()}


def initialize(module: nn.Module, key: jax.Array, *inputs: Any) -> tuple[Any, dict[str, Tree]]:
    """The module's output outside training, and its variables."""
    output, variables = module.init_with_output({"params": key, **streams(key)}, *inputs, False)
    return output, dict(variables)


def apply_training(
    module: nn.Module, variables: Mapping[str, Tree], key: jax.Array, *inputs: Any, **options: Any
) -> tuple[Any, dict[str, Tree]]:
    """The module's output in training, and the next value of each collection that may change."""
    mutable = [name for name in variables if name not in ("params", FROZEN)]
    output, changed = module.apply(
        variables, *inputs, True, rngs=streams(key), mutable=mutable, **options
    )
    return output, dict(changed)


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
        evaluated, variables = initialize(module, key, *inputs)
        return evaluated, variables, *apply_training(module, variables, key, *inputs)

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
