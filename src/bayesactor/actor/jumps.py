"""Between which beliefs an actor acts, where its policy can jump (docs/numerics.md)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.actor.policy import FAR
from bayesactor.fusion import repeated

_SCANNED = 12
_LONGEST = 0.06  # Newton step


def between_jumps(margin: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The first and the last x with a positive margin; far away if that lies beyond the range."""
    step, outward = (high - low) / (_SCANNED - 1), np.array([[-1], [1]])
    acts = lax.stop_gradient(margin(low + step * np.arange(_SCANNED)[:, None])) > 0
    inner = jnp.stack([acts.argmax(axis=0), _SCANNED - 1 - acts[::-1].argmax(axis=0)])

    def halve(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        x, reach = state
        return x + jnp.where(margin(x) > 0, reach, -reach), reach / 2

    start = lax.stop_gradient((low + step * (inner + outward / 2), outward * step / 4))
    x, reach = lax.stop_gradient(repeated(0, 3, halve, start))
    before, after = margin(jnp.stack([x - 2 * reach, x + 2 * reach]))
    edges = x + 2 * reach * ((before + after) / (before - after).clip(1e-6)).clip(-2, 2)
    edges = jnp.where(jnp.stack([acts[0], acts[-1]]), outward * FAR, edges)
    return jnp.where(acts.any(axis=0), edges, -20 + outward)


def polished_jumps(advantage: Callable[[Array], Array], edges: Array, usual: Array) -> Array:
    """Newton's method to where the exact advantage of acting is 0; `usual` is any harmless x."""
    real, outward = abs(edges) < 15, np.array([[-1], [1]])

    def newton(_: int, x: Array) -> Array:
        x = lax.stop_gradient(x)
        height, slope = jax.jvp(advantage, (x,), (jnp.ones_like(x),))
        falls = lax.stop_gradient(-slope * outward).clip(1e-9)
        return x + outward * (height / falls).clip(-_LONGEST, _LONGEST)

    close = repeated(0, 3, newton, lax.stop_gradient(jnp.where(real, edges, usual)))
    return jnp.where(real, newton(0, close), edges)
