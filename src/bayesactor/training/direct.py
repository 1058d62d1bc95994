"""Training a network on the expected cost itself, without any solved example."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from bayesactor.solvers.exact import marginal_and_curvature
from bayesactor.solvers.general_network import KNEE, to_ratio
from bayesactor.solvers.network import Layers, forward
from bayesactor.solvers.problem import Problem, Values

_BATCH, _UPDATES = 128, 200  # examples in an update, and updates in a step


def descend(
    layers: Layers,
    features: np.ndarray,
    problem: Problem,
    cases: Values,
    *,
    steps: int,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> Layers:
    """By Adam. Each example's cost is divided by its curvature, so that all count alike."""
    optimiser = optax.adam(optax.cosine_decay_schedule(5e-3, steps * _UPDATES, 1e-3))

    def pull(case: Values, output: Array) -> Array:
        ratio = to_ratio(output).astype(float).clip(1e-4)
        marginal, curvature = marginal_and_curvature(problem, case, jnp.log(ratio))
        slope = marginal * ratio / (abs(curvature) + 1e-12) / jnp.hypot(ratio, KNEE)
        return jnp.where((output < 0) & (marginal > 0), 0, jnp.tanh(slope / 0.02))

    @jax.jit
    def step(
        state: tuple[Any, Any], features: Array, cases: Values, batches: Array
    ) -> tuple[Any, Any]:
        def update(state: tuple[Any, Any], batch: Array) -> tuple[tuple[Any, Any], None]:
            layers, moments = state
            outputs, backward = jax.vjp(lambda own: forward(own, features[:, batch])[0], layers)
            pulls = pull({name: value[batch] for name, value in cases.items()}, outputs)
            updates, moments = optimiser.update(backward(pulls.astype(outputs.dtype))[0], moments)
            return (optax.apply_updates(layers, updates), moments), None

        return lax.scan(update, state, batches)[0]

    with jax.enable_x64():
        state, data = (layers, optimiser.init(layers)), jax.device_put((features, cases))
        for _ in range(steps):
            batches = rng.integers(features.shape[1], size=(_UPDATES, _BATCH))
            state = jax.block_until_ready(step(state, *data, batches))
            advance()
    return jax.tree.map(np.asarray, state[0])
