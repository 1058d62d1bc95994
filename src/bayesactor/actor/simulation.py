"""Trials drawn from actors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import gammaincinv, ndtr

from bayesactor.actor.batches import elementwise
from bayesactor.actor.extended import ExtendedModel
from bayesactor.actor.likelihood import LAPSE_SD
from bayesactor.actor.model import Model
from bayesactor.parts.context import on_trial
from bayesactor.parts.perception import perceive
from bayesactor.solvers.mixture_problem import motor_mixture
from bayesactor.solvers.problem import GIVE_UP

_NEGLIGIBLE = 0.1  # motor noise, in sds of the belief, up to which the action hardly changes


class Simulated(NamedTuple):
    measurement: np.ndarray
    action: np.ndarray
    response: np.ndarray


def actions(model: Model, values: Mapping[str, Any], measurement: np.ndarray) -> np.ndarray:
    """In units of `scale`."""
    return _actions(model, values, *sensed(model, values, np.log(measurement)))


def sensed(
    model: Model, values: Mapping[str, Any], log_stimulus: Any, features: Sequence[Any] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's encoded stimulus, and the log of its prior's centre."""
    if not isinstance(model, ExtendedModel):
        return log_stimulus, np.log(values["mu_0"])
    stimulus, log_mu_0 = on_trial(model.parts, values, log_stimulus, features)
    return _recoded(ExtendedModel.encode, model, values, stimulus), log_mu_0


def decoded(model: Model, values: Mapping[str, Any], encoded: np.ndarray) -> np.ndarray:
    """The log of the stimulus that is encoded so."""
    return _recoded(ExtendedModel.decode, model, values, encoded)


def simulate_trials(
    model: Model,
    values: Mapping[str, Any],
    stimulus: np.ndarray,
    scale: float,
    rng: np.random.Generator,
    common_noise: bool = False,
    features: Sequence[np.ndarray] = (),
) -> Simulated:
    """In the data's unit, for values that broadcast with the stimuli.

    With `common_noise`, all trials along the last axis get the same random numbers.
    """
    shape = np.broadcast_shapes(stimulus.shape, *map(np.shape, values.values()))
    shape = (*shape[:-1], 1) if common_noise else shape
    encoded, log_mu_0 = sensed(model, values, np.log(stimulus / scale), features)
    measured = encoded + values["sigma"] * rng.standard_normal(shape)
    action = _actions(model, values, measured, log_mu_0)
    noise, slips = rng.standard_normal(shape), rng.random(shape) < values["lapse"]
    produced = (
        scale * action * np.exp(_motor_errors(model, values, action, noise, rng).clip(-300, 300))
    )
    response = np.where(slips, stimulus * np.exp(LAPSE_SD * noise), produced)
    return Simulated(scale * np.exp(decoded(model, values, measured)), scale * action, response)


def _actions(model: Model, values: Mapping[str, Any], measured: Any, log_mu_0: Any) -> np.ndarray:
    """Outside a network's range the exact solver takes over."""
    x = perceive(values).log_median(measured, log_mu_0)
    quick = model
    if network := getattr(model.solver, "network", None):
        if model.precision.dtype == "float32":  # a fit's draws can have a vanishing motor noise
            least = network.record["range"].get("sigma_r", [0])[0]
            floor = np.minimum(least, _NEGLIGIBLE * perceive(values).belief_sd)
            values = {**values, "sigma_r": np.maximum(values["sigma_r"], floor)}
        # A network's error is far above that of single precision.
        quick = replace(model, table="line", precision=replace(model.precision, dtype="float32"))
    ratio, covered = elementwise(_ratio_and_cover, quick, dict(values), x)
    if not covered.all():
        outside = jax.tree.map(
            lambda v: np.broadcast_to(v, ratio.shape)[~covered], (dict(values), x)
        )
        ratio = np.array(ratio, float)
        ratio[~covered] = elementwise(_ratio_and_cover, model.exactly(), *outside)[0]
    return np.where(ratio > GIVE_UP + 1e-5, np.exp(x + ratio), 0)


def _motor_errors(
    model: Model,
    values: Mapping[str, Any],
    action: np.ndarray,
    z: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """log(r/a), from standard normal numbers."""
    if not (isinstance(model, ExtendedModel) and model.parts.replaces("motor")):
        return values["sigma_r"] * z
    if model.gamma:
        shape = values["sigma_r"] ** -2.0
        return np.log((gammaincinv(shape, ndtr(z)) / shape).clip(1e-300))
    share, shift, sd = elementwise(_motor_mixture, model, dict(values), np.log(action.clip(1e-9)))
    chosen = (rng.random(z.shape) > share.cumsum(axis=0)[:-1]).sum(axis=0)
    return np.take_along_axis(shift + sd * z, chosen[None], axis=0)[0]


def _recoded(function: Any, model: Model, values: Mapping[str, Any], given: Any) -> np.ndarray:
    if not (isinstance(model, ExtendedModel) and model.parts.replaces("encoding")):
        return given
    own = {p.name: values[p.name] for p in model.parts.encoding.parameters}
    return elementwise(function, model, own, given)


def _motor_mixture(model: ExtendedModel, values: Mapping[str, Any], log_action: Any) -> Any:
    return motor_mixture(model.parts, values, log_action)


def _ratio_and_cover(model: Model, values: Mapping[str, Any], x: Any) -> tuple[Any, Any]:
    return model.log_ratio(values, x), model.covers(values, x)
