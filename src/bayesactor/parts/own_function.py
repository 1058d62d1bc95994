"""A user's function of any kind: finding it in a file, and telling when it has changed."""

import hashlib
import inspect
import runpy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

from bayesactor.errors import InputError, suggestion
from bayesactor.parameters.catalogue import Parameter
from bayesactor.parameters.costs import COSTS
from bayesactor.parameters.parts import OPTIONS
from bayesactor.parameters.priors import parse_prior

_RESERVED = {*COSTS["quadratic"].parameters, "x", "belief_sd", "scale", "solver", "cost", "shown"}
_RESERVED |= {"slope", "bias", "variability", "subject", "chain", "draw", *OPTIONS}


def own_parameters(
    kind: str, function: Callable[..., Any], first: Sequence[str], priors: Mapping[str, str]
) -> tuple[Parameter, ...]:
    """The function takes the `first` arguments, then one for each prior."""
    name, arguments = function.__name__, list(inspect.signature(function).parameters)
    if len(arguments) < len(first) or set(arguments[len(first) :]) != set(priors):
        raise InputError(
            f"The {kind} {name} must take {', '.join(first)}, and one argument for each prior. It"
            f" takes ({', '.join(arguments)}), and has priors for ({', '.join(priors)})."
        )
    for taken in (
        _RESERVED.intersection(priors) | COSTS.keys() & {name} | {p for p in priors if p[0] == "_"}
    ):
        raise InputError(f'The name "{taken}" is taken. Choose another in the {kind} {name}.')
    return tuple(
        _parameter(kind, argument, priors[argument]) for argument in arguments[len(first) :]
    )


def fingerprint(
    kind: str, name: str, function: Callable[..., Any], arrays: int, parameters: Sequence[Parameter]
) -> tuple[str, list[tuple[int, ...]]]:
    """Of what it computes, the globals that it reads included; and its shapes for (2, 3) arrays."""
    import jax
    import numpy as np

    def fresh(*given: Any) -> Any:
        return function(
            *given[:arrays], **{p.name: v for p, v in zip(parameters, given[arrays:], strict=True)}
        )

    try:
        with jax.enable_x64():
            traced = jax.make_jaxpr(fresh)(*np.ones((arrays, 2, 3)), *np.ones(len(parameters)))
    except Exception as error:
        raise InputError(
            f"The {kind} {name} cannot be used: {type(error).__name__}:"
            f" {str(error).splitlines()[0]} Write it with jax.numpy, with jnp.where in place of if."
        ) from error
    constants = hashlib.sha256(
        b"".join(np.asarray(constant).tobytes() for constant in traced.consts)
    )
    described = (
        str(traced) + constants.hexdigest() + repr([parameter.prior for parameter in parameters])
    )
    return hashlib.sha256(described.encode()).hexdigest()[:32], [
        aval.shape for aval in traced.out_avals
    ]


def from_file(kind: str, text: str) -> Any:
    path, _, name = text.rpartition(":")
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}, where the {kind} {name} should be.")
    try:
        found = runpy.run_path(path)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} failed to run: {type(error).__name__}: {error}") from error
    if not (hasattr(found.get(name), "fingerprint") or callable(found.get(name))):
        raise InputError(f'{path} defines no {kind} "{name}".{suggestion(name, found)}')
    return found[name]


def _parameter(kind: str, name: str, text: str) -> Parameter:
    parameter = Parameter(name, f"a parameter of your {kind}", 0, 1, domain=(-inf, inf), prior=text)
    prior = parse_prior(parameter, text)
    bounded = prior.high < inf
    return replace(parameter, domain=(prior.low, prior.high), includes=(bounded, bounded))
