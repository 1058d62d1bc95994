"""Situations drawn from the priors, and a solver's error on them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesactor.actor.batches import elementwise
from bayesactor.actor.choice import build_model
from bayesactor.actor.model import EXACT, Model
from bayesactor.actor.simulation import actions
from bayesactor.parameters.costs import Cost
from bayesactor.parameters.priors import choose_priors
from bayesactor.parts.perception import perceive

STIMULUS_SD = 0.5  # of the log stimuli around `scale`: a sevenfold range
SMALL = 0.01  # errors count relative to the action, or to this share of the belief's median
_NEAR, _JUMP = 0.01, 0.25  # a jump: within 1% of the belief, the action changes by a quarter


def situations(
    cost: Cost,
    count: int,
    rng: np.random.Generator,
    widen: float = 1.0,
    prior: Mapping[str, str] | None = None,
    fix: Mapping[str, float] | None = None,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Actors and a log measurement for each, in units of `scale`."""
    priors = choose_priors(cost.parameters, fix or {}, prior or {}, 1.0, STIMULUS_SD)
    values = {name: p.value(rng.normal(p.mean, widen * p.sd, count)) for name, p in priors.items()}
    values |= {name: np.full(count, float(value)) for name, value in cost.constants}
    return values, rng.normal(0, np.hypot(widen * STIMULUS_SD, values["sigma"].clip(max=1)))


def exact_model(cost: Cost) -> Model:
    ranges = {name: parameter.default for name, parameter in cost.parameters.items()}
    return build_model(cost, ranges, "exact", EXACT)


def measure_error(cost: Cost, model: Model, count: int, seed: int) -> dict[str, Any]:
    """Of the model's actions against the exact solver's, on fresh draws from the default priors."""
    values, log_measurement = situations(cost, count, np.random.default_rng(seed))
    x = perceive(values).log_median(log_measurement, np.log(values["mu_0"]))
    exact = exact_model(cost)
    truth = actions(exact, values, np.exp(log_measurement)) * np.exp(-x)
    ratio = actions(model, values, np.exp(log_measurement)) * np.exp(-x)
    errors = abs(ratio - truth) / np.maximum(truth, SMALL)
    # Only a large error can come from a jump, so only those draws are looked at more closely.
    suspects, near_jump = np.flatnonzero(errors > _JUMP / 2), np.zeros(count, bool)
    if suspects.size:
        own = {name: value[suspects] for name, value in values.items()}
        sides = np.exp(elementwise(Model.log_ratio, exact, own, x[suspects] + [[-_NEAR], [_NEAR]]))
        near_jump[suspects] = np.ptp(sides, axis=0) > _JUMP * sides.max(axis=0).clip(SMALL)
    report: dict[str, Any] = {
        "draws": count,
        "wrong_beside_a_jump": int(near_jump.sum()),
        **_spread(errors[~near_jump]),
    }
    report["out_of_range"] = int((~elementwise(Model.covers, model, values, x)).sum())
    solver: Any = model.solver
    if hasattr(solver, "sketch"):
        alone = actions(
            replace(model, solver=replace(solver, polished=False)),
            values,
            np.exp(log_measurement),
        ) * np.exp(-x)
        report["network_alone"] = _spread(abs(alone - truth) / np.maximum(truth, SMALL))
    return report


def _spread(errors: np.ndarray) -> dict[str, float]:
    return {
        "mean": float(errors.mean()),
        "median": float(np.median(errors)),
        "p99": float(np.quantile(errors, 0.99)),
    }
