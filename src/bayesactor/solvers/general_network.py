"""A network for any cost, polished by Newton's method (docs/numerics.md, "Networks").

Where the policy can jump, its outputs are the high minimum, the low one, and which is cheaper.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.fusion import repeated
from bayesactor.solvers.exact import (
    CEILING,
    ExactSolver,
    cheapest,
    marginal_and_curvature,
    newton_step,
)
from bayesactor.solvers.network import Network, forward
from bayesactor.solvers.problem import FLOOR, Problem, Values, over_cases

# An output is linear in the action below this share of the belief's median, and logarithmic above.
KNEE = 0.3
_SMALLEST = 1e-4  # action from which a Newton step starts
_NEWTON_STEPS = 2
_SLACK = 0.05  # of an output, well above its error


def to_output(ratio: Any) -> Any:
    return np.arcsinh(ratio / KNEE)


def to_ratio(output: Array) -> Array:
    return KNEE * jnp.sinh(output.clip(-5, 8))


def inputs(problem: Any, case: Values) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*problem.features(case))).astype(jnp.float32)


@dataclass(frozen=True)
class GeneralNetworkSolver:
    network: Network
    polished: bool

    def sketch(self, problem: Problem, case: Values) -> Array:
        """The network's high minimum, whether or not it is the best: smooth and very fast."""
        return _to_shift(self._outputs(problem, case)[0])

    def acting(self, problem: Problem, case: Values, rising: Any, plunges: bool) -> Array:
        """The high minimum; or the low one, where the policy is `rising` or `plunges` in it."""
        high, *others = self._outputs(problem, case)
        if others:
            low, margin = others
            high = jnp.where((margin < 0) & (rising | (plunges & (low > _SLACK / 2))), low, high)
        shift = _to_shift(high)
        return newton_step(problem, case, shift) if self.polished else shift

    def margin(self, problem: Problem, case: Values, plunges: bool) -> Array:
        """Positive where the high minimum is the best; if the policy `plunges`, where any is."""
        _, low, margin = self._outputs(problem, case)
        return jnp.maximum(margin, low - _SLACK) if plunges else margin

    def advantage(self, problem: Problem, case: Values) -> Array:
        """How much less the high minimum costs than the low one, exactly."""
        shifts = _to_shift(self._outputs(problem, lax.stop_gradient(case))[:2])
        high, low = problem.value(shifts, case)
        return low - high

    def search(self, problem: Problem, case: Values) -> Array:
        case = lax.stop_gradient(case)
        if not self.polished:
            return self.solve(problem, case)
        ratios = to_ratio(self._outputs(problem, case)[:2]).astype(float)
        return over_cases(partial(_polish, problem), case, *ratios)

    def attach_gradient(self, problem: Problem, case: Values, shift: Array) -> Array:
        if not self.polished:
            return self.solve(problem, case)
        return ExactSolver().attach_gradient(problem, case, shift)

    def solve(self, problem: Problem, case: Values) -> Array:
        if self.polished:
            return self.attach_gradient(problem, case, self.search(problem, case))
        high, *others = self._outputs(problem, case)
        return _to_shift(jnp.where(others[1] > 0, high, others[0]) if others else high)

    def _outputs(self, problem: Problem, case: Values) -> Array:
        return forward(self.network.layers, inputs(problem, case))


def _to_shift(output: Array) -> Array:
    return jnp.log(to_ratio(output).clip(0) + np.exp(FLOOR - 1)).clip(FLOOR).astype(float)


def _polish(problem: Problem, case: Values, *ratios: Array) -> Array:
    def newton(_: int, ratio: Array) -> Array:
        start = ratio.clip(_SMALLEST)
        marginal, curvature = marginal_and_curvature(problem, case, jnp.log(start))
        step = jnp.where(curvature > 0, -marginal / curvature, 0)
        return jnp.where(
            curvature > 0, start + (start * step).clip(-0.03, 0.03 + 0.03 * start), ratio
        )

    shifts = jnp.log(jnp.stack(ratios).clip(np.exp(FLOOR), np.exp(CEILING)))
    ratio = ratios[0] if len(ratios) == 1 else jnp.exp(shifts[problem.value(shifts, case).argmin()])
    polished = repeated(0, _NEWTON_STEPS, newton, ratio)
    shift = jnp.log(polished.clip(np.exp(FLOOR - 1))).clip(FLOOR, CEILING)
    return shift if len(ratios) == 1 else cheapest(problem, case, shift[None])
