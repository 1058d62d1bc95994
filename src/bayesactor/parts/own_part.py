"""A user's own belief, encoding or motor noise: declaring it and checking it."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bayesactor.errors import InputError
from bayesactor.inference.settings import check_choice
from bayesactor.parameters.parts import KINDS, Part
from bayesactor.parameters.priors import parse_prior
from bayesactor.parts.own_function import fingerprint, from_file, own_parameters

_ARGUMENTS = {
    "belief": ("mu_0", "sigma_0"),
    "encoding": ("the stimulus",),
    "motor": ("the action", "sigma_r"),
}


def part(kind: str, **priors: str) -> Callable[[Callable[..., Any]], Part]:
    """Make a "belief", an "encoding" or a "motor" noise of a `jax.numpy` function (docs/parts/).

    Each argument beyond those of its kind is a parameter, and gets its prior here.
    """
    check_choice("The kind of a part", kind, KINDS)

    def declare(function: Callable[..., Any]) -> Part:
        parameters = own_parameters(kind, function, _ARGUMENTS[kind], priors)
        meaning = inspect.getdoc(function) or f"the {kind} {function.__name__}"
        return Part(kind, function.__name__, meaning, parameters, function=function)

    return declare


def checked_part(kind: str, given: Any) -> Part:
    """With the fingerprint of what the function computes now, having passed every check."""
    given = from_file(kind, given) if isinstance(given, str) else given
    own = given if isinstance(given, Part) else part(kind)(given)
    if own.kind != kind:
        raise InputError(f"{own.name} is a {own.kind}, not a {kind}.")
    if own.function is None:
        return own
    own = replace(
        own,
        fingerprint=fingerprint(
            kind, own.name, own.function, len(_ARGUMENTS[kind]), own.parameters
        )[0],
    )
    values = {p.name: parse_prior(p, p.prior).value(np.zeros(())) for p in own.parameters}
    magnitudes = np.geomspace(0.02, 50, 41)
    with jax.enable_x64():
        arguments = (magnitudes, np.full_like(magnitudes, 0.2))[: len(_ARGUMENTS[kind])]
        result = jax.device_get(own.function(*arguments, **values))  # type: ignore[misc]
    if kind == "encoding":
        if np.shape(result) != magnitudes.shape or not (np.diff(result) > 0).all():
            raise InputError(f"The encoding {own.name} must be finite and rise with the stimulus.")
        return own
    try:
        table = np.array(
            [np.broadcast_arrays(magnitudes, *component)[1:] for component in result], float
        )
        weight, median, sd = table.swapaxes(0, 1)
    except (TypeError, ValueError):
        raise InputError(
            f"The {kind} {own.name} must return a list of (weight, median, sd)."
        ) from None
    if not (
        np.allclose(weight.sum(axis=0), 1)
        and np.isfinite(table).all()
        and (weight >= 0).all()
        and (median * sd > 0).all()
    ):
        raise InputError(
            f"The {kind} {own.name} needs weights that sum to 1, and positive medians and sds."
        )
    if kind == "motor" and np.ptp(weight, axis=1).any():
        raise InputError(f"The weights of the motor {own.name} must not depend on the action.")
    return replace(own, proportional=kind != "motor" or not np.ptp(table, axis=2).any())
