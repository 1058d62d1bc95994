"""Whether a user's cost poses a problem that has an answer."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesactor.errors import InputError
from bayesactor.parameters.costs import Cost
from bayesactor.parameters.priors import parse_prior

_LOG_STIMULI = np.array([-2.0, 0.0, 2.0])
_LOG_FAR = np.array([3.0, 6.0, 12.0])  # of ratios at which the cost's growth is looked at
_STEEPEST = 12  # power of the error that still counts as polynomial


def check_cost(cost: Cost) -> None:
    """At a few typical values of its parameters."""
    priors = {
        parameter.name: parse_prior(parameter, parameter.prior) for parameter in cost.own_parameters
    }
    ratios = np.concatenate([-_LOG_FAR[::-1], np.linspace(-2.5, 2.5, 2002), _LOG_FAR])
    stimulus = np.exp(np.tile(_LOG_STIMULI[:, None], len(ratios)))
    response = stimulus * np.exp(ratios)

    @jax.jit
    def evaluate(values: dict[str, Any]) -> tuple[Any, ...]:
        def at(r: Any, s: Any) -> Any:
            return jnp.asarray(cost.own_function(r, s, **values), float)

        return *jax.jvp(lambda r: at(r, stimulus), (response,), (response,)), at(stimulus, response)

    for t in (0.0, -1.5, 1.5):
        values = {name: prior.value(np.array(t)) for name, prior in priors.items()}
        with jax.enable_x64():
            costs, slopes, swapped = jax.device_get(evaluate(values))
        if problem := _problem(ratios, response, stimulus, costs, slopes, swapped):
            where = ", ".join(f"{name}={value:.3g}" for name, value in values.items())
            raise InputError(f"The cost {cost.name}{f' (with {where})' if where else ''} {problem}")


def _problem(
    ratios: np.ndarray,
    response: np.ndarray,
    stimulus: np.ndarray,
    costs: np.ndarray,
    slopes: np.ndarray,
    swapped: np.ndarray,
) -> str:
    far = len(_LOG_FAR)
    with np.errstate(all="ignore"):
        sizes = np.log(abs(np.stack([costs, swapped])) + 1)
        growth = np.stack([sizes[..., -1] - sizes[..., -2], sizes[..., 0] - sizes[..., 1]])
    if np.isinf(sizes).any() or (growth > _STEEPEST * np.diff(_LOG_FAR)[-1]).any():
        return (
            "grows faster than any power of the error, so its expectation under log-normal noise"
            " is infinite. Use one that grows like a power, such as asymmetric_quadratic."
        )
    if (bad := np.isnan(costs) | np.isnan(slopes)).any():
        return (
            f"returns NaN, or has a NaN slope, for the response {response[bad][0]:.3g} and the"
            f" stimulus {stimulus[bad][0]:.3g}. Look for a root, a power or a log of a"
            f" negative number."
        )
    best_near = costs[:, far:-far].min(axis=1)
    if (np.ptp(costs, axis=1) == 0).any() or (costs[:, -1] <= best_near).any():
        return (
            "has no minimum: ever larger responses do at least as well. A cost must be lowest near"
            " the stimulus; if this is a reward, change its sign."
        )
    steps = np.diff(costs[:, far:-far], axis=1)
    smooth = (
        np.maximum(abs(slopes[:, far + 1 : -far]), abs(slopes[:, far : -far - 1]))
        * np.diff(ratios)[far]
    )
    bounded_range = np.ptp(costs[:, abs(ratios) < 0.7], axis=1, keepdims=True)
    if (abs(steps) > 2 * smooth + 0.02 * bounded_range).any():
        return (
            "has a step, and the solver follows slopes. Smooth the step, with"
            " jax.nn.sigmoid for one."
        )
    return ""
