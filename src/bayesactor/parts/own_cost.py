"""A user's own cost: declaring it, finding it in a file, and telling when it has changed."""

import hashlib
import inspect
import runpy
from collections.abc import Callable
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

from bayesactor.errors import InputError, suggestion
from bayesactor.parameters.catalogue import Parameter
from bayesactor.parameters.costs import COSTS, Cost
from bayesactor.parameters.priors import parse_prior

_RESERVED = {*COSTS["quadratic"].parameters, "x", "belief_sd", "scale", "solver", "cost"}
_RESERVED |= {"slope", "bias", "variability", "subject", "chain", "draw"}
_checked: set[str] = set()


def cost(**priors: str) -> Callable[[Callable[..., Any]], Cost]:
    """Make a cost of a `jax.numpy` function of response and stimulus, both in units of `scale`.

    Each further argument of the function is a parameter, and gets its prior here:

        @ba.cost(delta="LogNormal(-1.5, 0.7)")
        def huber(response, stimulus, delta):
            error = jnp.abs(response - stimulus)
            return jnp.where(error < delta, error**2 / 2, delta * (error - delta / 2))
    """

    def declare(function: Callable[..., Any]) -> Cost:
        name, arguments = function.__name__, list(inspect.signature(function).parameters)
        if len(arguments) < 2 or set(arguments[2:]) != set(priors):
            raise InputError(
                f"The cost {name} must take the response, the stimulus, and one argument for each"
                f" prior in @ba.cost(...). It takes ({', '.join(arguments)}), and has priors for"
                f" ({', '.join(priors)})."
            )
        for taken in _RESERVED.intersection(priors) | COSTS.keys() & {name}:
            raise InputError(f'The name "{taken}" is taken. Choose another in the cost {name}.')
        parameters = tuple(_parameter(argument, priors[argument]) for argument in arguments[2:])
        return Cost(name, inspect.getdoc(function) or "your own", parameters, function=function)

    return declare


def checked_cost(given: Any) -> Cost:
    """With the fingerprint of what the function computes now, having passed every check."""
    from bayesactor.solvers.sanity import check_cost, trace

    given = _from_file(given) if isinstance(given, str) else given
    own = given if isinstance(given, Cost) else cost()(given)
    described = trace(own) + repr([parameter.prior for parameter in own.own_parameters])
    own = replace(own, fingerprint=hashlib.sha256(described.encode()).hexdigest()[:32])
    if own.fingerprint not in _checked:
        check_cost(own)
        _checked.add(own.fingerprint)
    return own


def _parameter(name: str, text: str) -> Parameter:
    parameter = Parameter(name, "a parameter of your cost", 0, 1, domain=(-inf, inf), prior=text)
    prior = parse_prior(parameter, text)
    bounded = prior.high < inf
    return replace(parameter, domain=(prior.low, prior.high), includes=(bounded, bounded))


def _from_file(text: str) -> Any:
    path, _, name = text.rpartition(":")
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}, where the cost {name} should be.")
    try:
        found = runpy.run_path(path)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} failed to run: {type(error).__name__}: {error}") from error
    if not (isinstance(found.get(name), Cost) or callable(found.get(name))):
        raise InputError(f'{path} defines no cost "{name}".{suggestion(name, found)}')
    return found[name]
