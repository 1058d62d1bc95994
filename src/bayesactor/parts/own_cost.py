"""A user's own cost: declaring it and checking it."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bayesactor.errors import InputError
from bayesactor.parameters.costs import Cost
from bayesactor.parts.own_function import fingerprint, from_file, own_parameters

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
        parameters = own_parameters("cost", function, ("the response", "the stimulus"), priors)
        formula = inspect.getdoc(function) or "your own"
        return Cost(function.__name__, formula, parameters, function=function)

    return declare


def checked_cost(given: Any) -> Cost:
    """With the fingerprint of what the function computes now, having passed every check."""
    from bayesactor.solvers.sanity import check_cost

    given = from_file("cost", given) if isinstance(given, str) else given
    own = given if isinstance(given, Cost) else cost()(given)
    digest, shapes = fingerprint("cost", own.name, own.own_function, 2, own.own_parameters)
    if shapes != [(2, 3)]:
        raise InputError(f"The cost {own.name} must return one number for each response.")
    own = replace(own, fingerprint=digest)
    if own.fingerprint not in _checked:
        check_cost(own)
        _checked.add(own.fingerprint)
    return own
