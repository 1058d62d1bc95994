"""A network for any cost, polished by Newton's method (docs/numerics.md, "Networks").

Where the policy can jump, its outputs are the high minimum, the low one, and which is cheaper.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.solvers.exact import (
    CEILING,
    ExactSolver,
    cheapest,
    marginal_and_curvature,
    over_cases,
)
from bayesactor.solvers.network import Network, forward
from bayesactor.solvers.problem import FLOOR, Problem, Values

# An output is linear in the action below this share of the belief's median, and logarithmic above.
KNEE = 0.3
_SMALLEST = 1e-4  # action from which a Newton step starts
_NEWTON_STEPS = 2


def to_output(ratio: Any) -> Any:
    return np.arcsinh(ratio / KNEE)


def to_ratio(output: Array) -> Array:
    return KNEE * jnp.sinh(output.clip(-5, 8))


def inputs(problem: Any, case: Values) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*problem.features(case))).astype(jnp.float32)


@dataclass(frozen=True)
class GeneralNetworkSolver:
    network: Network

    def sketch(self, problem: Problem, case: Values) -> Array:
        """The network alone: differentiable and very fast, with any jump smoothed over."""
        outputs = forward(self.network.layers, inputs(problem, case))
        ratio = to_ratio(outputs[0]).clip(0)
        if len(outputs) > 1:
            high = jax.nn.sigmoid(outputs[2] * 60)
            ratio = high * ratio + (1 - high) * to_ratio(outputs[1]).clip(0)
        return jnp.log(ratio + np.exp(FLOOR - 1)).clip(FLOOR).astype(float)

    def search(self, problem: Problem, case: Values) -> Array:
        case = lax.stop_gradient(case)
        ratios = to_ratio(forward(self.network.layers, inputs(problem, case))[:2]).astype(float)
        return over_cases(partial(_polish, problem), case, *ratios)

    def attach_gradient(self, problem: Problem, case: Values, shift: Array) -> Array:
        return ExactSolver().attach_gradient(problem, case, shift)

    def solve(self, problem: Problem, case: Values) -> Array:
        return self.attach_gradient(problem, case, self.search(problem, case))


def _polish(problem: Problem, case: Values, *ratios: Array) -> Array:
    def newton(_: int, ratio: Array) -> Array:
        start = ratio.clip(_SMALLEST)
        marginal, curvature = marginal_and_curvature(problem, case, jnp.log(start))
        step = jnp.where(curvature > 0, -marginal / curvature, 0)
        return jnp.where(
            curvature > 0, start + (start * step).clip(-0.03, 0.03 + 0.03 * start), ratio
        )

    shifts = jnp.log(jnp.stack(ratios).clip(np.exp(FLOOR), np.exp(CEILING)))
    ratio = (
        ratios[0]
        if len(ratios) == 1
        else jnp.exp(shifts[jax.vmap(problem.value, (0, None))(shifts, case).argmin()])
    )
    polished = lax.fori_loop(0, _NEWTON_STEPS, newton, ratio)
    shift = jnp.log(polished.clip(np.exp(FLOOR - 1))).clip(FLOOR, CEILING)
    return shift if len(ratios) == 1 else cheapest(problem, case, shift[None])
