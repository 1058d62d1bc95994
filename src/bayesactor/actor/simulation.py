"""Trials drawn from actors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesactor.actor.batches import elementwise
from bayesactor.actor.likelihood import LAPSE_SD
from bayesactor.actor.model import EXACT, Model
from bayesactor.parts.perception import perceive
from bayesactor.solvers.exact import ExactSolver
from bayesactor.solvers.problem import GIVE_UP


class Simulated(NamedTuple):
    measurement: np.ndarray
    action: np.ndarray
    response: np.ndarray


def actions(model: Model, values: Mapping[str, Any], measurement: np.ndarray) -> np.ndarray:
    """In units of `scale`. Outside a network's range the exact solver takes over."""
    x = perceive(values).log_median(np.log(measurement), np.log(values["mu_0"]))
    ratio, covered = elementwise(_ratio_and_cover, model, dict(values), x)
    if not covered.all():
        outside = {name: np.broadcast_to(v, ratio.shape)[~covered] for name, v in values.items()}
        problem: Any = model.problem
        finer = replace(
            problem,
            nodes=EXACT.cost_nodes,
            convex=problem.convex and not hasattr(problem, "function"),
        )
        exact = replace(model, solver=ExactSolver(), problem=finer, table="polyline")
        ratio = np.array(ratio, float)
        ratio[~covered] = elementwise(
            _ratio_and_cover, exact, outside, np.broadcast_to(x, ratio.shape)[~covered]
        )[0]
    return np.where(ratio > GIVE_UP + 1e-6, np.exp(x + ratio), 0)


def simulate_trials(
    model: Model,
    values: Mapping[str, Any],
    stimulus: np.ndarray,
    scale: float,
    rng: np.random.Generator,
    common_noise: bool = False,
) -> Simulated:
    """In the data's unit, for values that broadcast with the stimuli.

    With `common_noise`, all trials along the last axis get the same random numbers.
    """
    shape = np.broadcast_shapes(stimulus.shape, *map(np.shape, values.values()))
    shape = (*shape[:-1], 1) if common_noise else shape
    measurement = stimulus * np.exp(values["sigma"] * rng.standard_normal(shape))
    action = scale * actions(model, values, measurement / scale)
    noise, slips = rng.standard_normal(shape), rng.random(shape) < values["lapse"]
    response = np.where(
        slips,
        stimulus * np.exp(LAPSE_SD * noise),
        action * np.exp((values["sigma_r"] * noise).clip(-300, 300)),
    )
    return Simulated(measurement, action, response)


def _ratio_and_cover(model: Model, values: Mapping[str, Any], x: Any) -> tuple[Any, Any]:
    return model.log_ratio(values, x), model.covers(values, x)
