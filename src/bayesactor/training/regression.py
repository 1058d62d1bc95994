"""Fitting a network to solved examples by Levenberg–Marquardt."""

from collections.abc import Callable
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from bayesactor.solvers.network import Layers, forward

_BATCH_PER_WEIGHT = 8  # examples in one step, per weight of the network


def initial_layers(sizes: list[int], rng: np.random.Generator) -> Layers:
    layers = [
        (rng.normal(0, 0.7 / inputs**0.5, (outputs, inputs)), rng.normal(0, 0.2, (outputs, 1)))
        for inputs, outputs in pairwise(sizes)
    ]
    return jax.tree.map(np.float32, layers)


def regress(
    layers: Layers,
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    sides: np.ndarray,
    *,
    steps: int,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> Layers:
    """Minimise weighted errors, squared while small and absolute when large.

    Examples run along the last axis. A weight of 0 leaves that output of that example out.
    Where `sides` is 1 or -1, an output may lie any way above or below its target.
    """
    flat, unravel = ravel_pytree(layers)
    output, example = np.nonzero(weights)
    rows = (features.T[example], output, *(a[output, example] for a in (targets, weights, sides)))
    rows = tuple(row.astype(np.float32) if row.dtype.kind == "f" else row for row in rows)

    def error(
        flat: Array, feature: Array, output: Array, target: Array, weight: Array, side: Array
    ) -> Array:
        miss = forward(unravel(flat), feature)[output] - target
        return jnp.where(side * miss > 0, 0, weight * miss)

    errors = jax.vmap(error, (None, 0, 0, 0, 0, 0))

    @jax.jit
    def normal_equations(flat: Array, batch: tuple[Array, ...]) -> tuple[Array, Array, Array]:
        miss, slopes = jax.vmap(jax.value_and_grad(error), (None, 0, 0, 0, 0, 0))(flat, *batch)
        knee = 2 * abs(miss).mean() + 1e-7
        root = (1 + (miss / knee) ** 2) ** -0.25
        slopes *= root[:, None]
        return slopes, miss * root, knee

    @jax.jit
    def loss(flat: Array, batch: tuple[Array, ...], knee: Array) -> Array:
        return jnp.hypot(errors(flat, *batch), knee).mean()

    def draw(count: int) -> tuple[np.ndarray, ...]:
        chosen = rng.integers(len(output), size=count)
        return tuple(row[chosen] for row in rows)

    size, damping = _BATCH_PER_WEIGHT * flat.size, 1e-2
    curvature = np.zeros((flat.size, flat.size))
    velocity: np.ndarray = np.zeros(flat.size)
    for _ in range(steps):
        slopes, miss, knee = (np.asarray(array) for array in normal_equations(flat, draw(size)))
        curvature = 0.6 * curvature + 0.4 * (slopes.T @ slopes) / size
        damped = curvature + damping * np.eye(flat.size)
        step = np.linalg.solve(damped, slopes.T @ miss / size)
        # The step is judged on other examples, with a choice of lengths and of momentum.
        trial = draw(2 * size)
        choices = [(0.0, 0.0), *((a, b) for a in (0.1, 0.3, 0.8) for b in (0.0, 0.8))]
        moves = [(b * velocity - a * step).astype(np.float32) for a, b in choices]
        best = int(np.argmin([loss(flat + move, trial, knee) for move in moves]))
        velocity = moves[best]
        flat += velocity
        damping = max(damping * (0.7 if choices[best][0] > 0.2 else 1.5), 1e-11)
        advance()
    return jax.tree.map(np.asarray, unravel(flat))


def standardised(layers: Layers, mean: np.ndarray, sd: np.ndarray) -> Layers:
    """Layers trained on (features - mean) / sd, made to take the features as they are."""
    (weights, bias), *rest = layers
    first = (weights / sd.T, bias - weights @ (mean / sd))
    return [jax.tree.map(np.float32, first), *rest]
