"""The terms that users register, and the losses that their networks sow."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from jaxgan import user_code
from jaxgan.errors import UserError
from jaxgan.registry import TERMS
from jaxgan.tasks import modules
from jaxgan.tasks.base import Weights
from jaxgan.tasks.gan.terms.term import Context, Term


class _Function(nn.Module):
    function: Any

    def __call__(self, step: Context) -> Any:
        return self.function(step)


def term(name: str, weight: float) -> Term:
    given, what = TERMS[name].function, f"The term {name!r}"
    with user_code.reporting_faults(f"{what} cannot be built without arguments"):
        module = given() if isinstance(given, type) else given
    module = module if isinstance(module, nn.Module) else _Function(module)

    def compute(step: Context) -> tuple[Any, ...]:
        variables = step.state[name].variables if name in step.state else {}
        output, stats, sown = modules.apply(module, variables, step.key, step)
        value, metrics = output if isinstance(output, tuple) else (output, {})
        return value if sown is None else value + sown, metrics, stats

    def init(step: Context) -> Weights:
        with user_code.reporting_faults(f"{what} failed"):
            output, variables = modules.initialize(module, step.key, step)
        parts: tuple[Any, ...] = output if isinstance(output, tuple) else (output, {})
        if len(parts) != 2 or not isinstance(parts[1], dict):
            raise UserError(f"{what} must return a scalar, or a scalar and a dict of scalars.")
        for label, each in {"a loss": parts[0], **parts[1]}.items():
            if each is None or jnp.ndim(each):
                found = "None" if each is None else f"shape {jnp.shape(each)}"
                raise UserError(f"{what} returns {found} for {label}, but must return a scalar.")
        return variables

    return Term(name, weight, compute, f"loss/{name}", init)


# These add and log nothing unless the network sows.
SOWN = {
    "critic": Term("sown", 1.0, lambda step: step.verdict.sown_loss, "loss/critic_sown"),
    "generator": Term("sown", 1.0, lambda step: step.pair.sown_loss, "loss/generator_sown"),
}
