"""Building the network of any cost that is not a power error."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesactor.actor.batches import elementwise
from bayesactor.actor.choice import general_problem
from bayesactor.actor.model import CHECK, LADDER, Model
from bayesactor.errors import InputError
from bayesactor.parameters.costs import Cost
from bayesactor.parts.perception import perceive
from bayesactor.solvers.exact import ExactSolver, local_minima
from bayesactor.solvers.general_network import KNEE, inputs, to_output
from bayesactor.solvers.network import Network
from bayesactor.solvers.problem import FLOOR, Values, over_cases
from bayesactor.training.direct import descend
from bayesactor.training.examples import SMALL, situations
from bayesactor.training.regression import initial_layers, regress, standardised

WIDEN = 1.2  # the priors for training, relative to the default ones
_SEAM = (0.2, 0.5)  # actions between these shares of the belief belong to both branches
_CLEAR = 0.1  # a margin beyond which its size does not matter


def train_general(
    costs: Sequence[Cost],
    method: str,
    *,
    examples: int,
    width: int,
    steps: int,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> Network:
    """One network for costs that share a problem."""
    model = Model(general_problem(costs[0], CHECK.cost_nodes), ExactSolver(), "polyline", CHECK)
    drawn = [situations(cost, examples // len(costs), rng, WIDEN) for cost in costs]
    values, log_measurement = jax.tree.map(lambda *parts: np.concatenate(parts), *drawn)
    x = perceive(values).log_median(log_measurement, np.log(values["mu_0"]))
    cases, features = elementwise(_encode, model, values, x)
    solved = slice(None) if method == "examples" else rng.choice(len(x), 2000)  # only to spot jumps
    minima, worth = elementwise(
        _minima, model, {name: value[solved] for name, value in cases.items()}
    )
    low, high = np.exp(minima) * (minima > FLOOR)
    jumps = bool(np.mean(high - low > 0.05) > 1e-3)
    mean, sd = features.mean(axis=1, keepdims=True), features.std(axis=1, keepdims=True) + 1e-6
    layers = initial_layers([len(features), width, width, width, 3 if jumps else 1], rng)
    schedule: dict[str, Any] = {"steps": steps, "rng": rng, "advance": advance}
    if method == "examples":
        lessons = _branches(low, high, worth) if jumps else _lesson(high, True)[:, None]
        layers = regress(layers, (features - mean) / sd, *lessons, **schedule)
    elif jumps:
        raise InputError(
            f"The best action of {costs[0].name} jumps, which descent on the expected cost cannot"
            ' learn. Train it with the method "examples".'
        )
    else:
        layers = [*layers[:-1], (0.1 * layers[-1][0], np.full((1, 1), to_output(0.9), np.float32))]
        layers = descend(
            layers,
            (features - mean) / sd,
            general_problem(costs[0], LADDER[-2].cost_nodes),
            cases,
            **schedule,
        )
    bounds = {name: np.quantile(value, [2e-4, 1 - 2e-4]).tolist() for name, value in cases.items()}
    record = {"cost": costs[0].name, "method": method, "jumps": jumps, "range": bounds}
    return Network(standardised(layers, mean, sd), record)


def _encode(model: Model, values: Values, x: Array) -> tuple[Values, Array]:
    case, _ = model.problem.reduce(x, perceive(values).belief_sd, values)
    return case, inputs(model.problem, case)


def _minima(model: Model, cases: Values) -> tuple[Array, Array]:
    """The lowest and the highest local minimum, giving up included, and their relative costs."""
    problem = model.problem

    def one(case: Values) -> Array:
        low, high = local_minima(problem, case)
        shifts = jnp.stack(
            [jnp.where(problem.marginal(jnp.asarray(FLOOR), case) > 0, FLOOR, low), high]
        )
        costs = problem.value(jnp.append(shifts, high - 0.7), case)
        return jnp.append(
            shifts,
            (costs[0] - costs[1]) / (abs(costs[0] - costs[1]) + abs(costs[2] - costs[1]) + 1e-300),
        )

    found = over_cases(one, cases).T
    return found[:2], found[2]


def _lesson(ratio: np.ndarray, wanted: Any) -> np.ndarray:
    """One output's targets, weights and sides. For giving up, any output below 0 will do."""
    weight = np.minimum(np.hypot(ratio, KNEE) / np.maximum(ratio, SMALL), 3)
    return np.stack([to_output(ratio) - 0.01 * (ratio == 0), weight * wanted, -1.0 * (ratio == 0)])


def _branches(low: np.ndarray, high: np.ndarray, margin: np.ndarray) -> np.ndarray:
    two = high - low > 1e-3
    side = np.where(two, np.sign(margin), 1.0 * (high > _SEAM[1]) - (high < _SEAM[0]))
    close = two & (abs(margin) < _CLEAR)
    choice = [np.where(close, margin, _CLEAR * side), 0.3 * abs(side), side * ~close]
    wanted_high = np.where(two, margin > -0.5, high > _SEAM[0] / 2)
    wanted_low = np.where(two, margin < 0.5, low < 1.2 * _SEAM[1])
    return np.stack([_lesson(high, wanted_high), _lesson(low, 0.3 * wanted_low), choice], axis=1)
