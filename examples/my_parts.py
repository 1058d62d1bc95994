"""Parts that are not built in. Use them as --motor examples/my_parts.py:hesitant."""

import jax.numpy as jnp

import bayesactor as ba


@ba.part("belief", doubt="Beta(2, 8)")
def doubtful(mu_0, sigma_0, doubt):
    """a prior with a three times wider part"""
    return [(1 - doubt, mu_0, sigma_0), (doubt, mu_0, 3 * sigma_0)]


@ba.part("encoding", knee="LogNormal(-1, 0.7)")
def softened(stimulus, knee):
    """an encoding that is linear below a knee, and logarithmic above"""
    return (1 + knee) * jnp.log((stimulus + knee) / (1 + knee))


@ba.part("motor", early="Beta(2, 10)")
def hesitant(action, sigma_r, early):
    """motor noise that sometimes stops a fifth early"""
    return [(1 - early, 1.0, sigma_r), (early, 0.8, sigma_r)]
