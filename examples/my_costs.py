"""Two costs that are not built in. Use them as --cost examples/my_costs.py:huber."""

import jax.numpy as jnp

import bayesactor as ba


@ba.cost(delta="LogNormal(-1.5, 0.7)")
def huber(response, stimulus, delta):
    """quadratic up to delta, and linear beyond"""
    error = jnp.abs(response - stimulus)
    return jnp.where(error < delta, error**2 / 2, delta * (error - delta / 2))


@ba.cost(beta="Beta(8, 2)")
def log_error(response, stimulus, beta):
    """beta·log(r/s)² + (1 − beta)·r/scale"""
    return beta * jnp.log(response / stimulus) ** 2 + (1 - beta) * response
