"""The built-in costs that are not power errors, as plain functions of response and stimulus."""

import jax.numpy as jnp
from jax import Array


def inverted_gaussian(
    response: Array, stimulus: Array, width: Array, beta: Array, gamma: Array
) -> Array:
    error = -jnp.expm1(-(((response - stimulus) / width) ** 2) / 2)
    effort = jnp.exp(gamma * jnp.log(jnp.where(response > 0, response, 1)))
    return beta * error + (1 - beta) * jnp.where(response > 0, effort, 0)
