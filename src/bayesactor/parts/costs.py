"""The built-in costs as plain functions of response and stimulus."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from bayesactor.parameters.costs import Cost


def inverted_gaussian(
    response: Array, stimulus: Array, width: Array, beta: Array, gamma: Array
) -> Array:
    error = -jnp.expm1(-(((response - stimulus) / width) ** 2) / 2)
    effort = jnp.exp(gamma * jnp.log(jnp.where(response > 0, response, 1)))
    return beta * error + (1 - beta) * jnp.where(response > 0, effort, 0)


def power_error(
    response: Array, stimulus: Array, alpha: Array, asymmetry: Array, beta: Array, gamma: Array
) -> Array:
    side = 2 * jnp.where(response > stimulus, asymmetry, 1 - asymmetry)
    return beta * side * abs(response - stimulus) ** alpha + (1 - beta) * response**gamma


def cost_function(cost: Cost, response: Any, stimulus: Any, values: Mapping[str, Any]) -> Array:
    """Any cost's value, with all magnitudes in units of `scale`."""
    function: Any = (
        power_error if cost.is_power else inverted_gaussian if cost.built_in else cost.own_function
    )
    own = {parameter.name: values[parameter.name] for parameter in cost.own_parameters}
    return function(response, stimulus, **dict(cost.constants), **own)
