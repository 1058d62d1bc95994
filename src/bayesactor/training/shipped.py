"""Rebuilds the shipped networks: `python -m bayesactor.training.shipped [NAME]...`."""

import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy.special import expit

from bayesactor import solvers
from bayesactor.actor.batches import elementwise
from bayesactor.actor.model import EXACT, NEURAL, Model
from bayesactor.jobs.progress import progress_bar
from bayesactor.parameters.costs import COSTS, Cost
from bayesactor.parts.perception import perceive
from bayesactor.solvers.exact import ExactSolver
from bayesactor.solvers.network import Network
from bayesactor.solvers.power_network import PowerNetworkSolver, encode
from bayesactor.solvers.power_problem import PowerProblem, log_price
from bayesactor.solvers.problem import FLOOR, Values
from bayesactor.training.examples import SMALL, measure_error, situations
from bayesactor.training.general import WIDEN, train_general
from bayesactor.training.regression import initial_layers, regress
from bayesactor.training.train import measured

_STEPS = {"power": 400, "inverted_gaussian": 200}
_MEASURED = 100_000
_WALLED = {
    "power+linear": 70_000,
    "asymmetric_power+linear": 30_000,
    "asymmetric_power+power": 30_000,
}
_POWER_RANGE = {"spread": [0, 1.5], "overshoot": [0.007, 150], "alpha": [1, 4], "gamma": [1, 4]}


def power_network(rng: np.random.Generator, advance: Callable[[], None]) -> Network:
    drawn = [situations(cost, 12_500, rng, WIDEN) for cost in COSTS.values() if cost.is_power]
    walled = [_near_the_wall(COSTS[name], count, rng) for name, count in _WALLED.items()]
    values, log_measurement = jax.tree.map(lambda *parts: np.concatenate(parts), *drawn, *walled)
    x = perceive(values).log_median(log_measurement, np.log(values["mu_0"]))
    problem, tilt = PowerProblem(convex=True), rng.choice([0, 0, 0.5, 0.5, 1], len(x))
    exact = Model(problem, ExactSolver(), "polyline", EXACT)
    case, shift, noiseless, features = elementwise(_solved, exact, values, x, tilt)
    # Far below SMALL an action matters only where it falls smoothly, as tables then interpolate it.
    matters = np.maximum(np.minimum(np.exp(shift) / SMALL, 1), 0.2 * (case["gamma"] > 1.02))
    weight = (
        matters * case["spread"] * (np.minimum(shift, noiseless) > FLOOR) * (case["spread"] < 1.6)
    )
    target = (shift - noiseless) / case["spread"]
    layers = initial_layers([len(features), 24, 24, 24, 1], rng)
    lesson = (target[None], weight[None], 0 * weight[None])
    layers = regress(layers, features, *lesson, steps=_STEPS["power"], rng=rng, advance=advance)
    network = Network(layers, {"cost": "power", "range": _POWER_RANGE})
    neural = Model(
        PowerProblem(True, NEURAL.cost_nodes), PowerNetworkSolver(network, True), "polyline", NEURAL
    )
    network.record["error"] = measure_error(COSTS["asymmetric_power+power"], neural, _MEASURED, 1)
    return network


def _near_the_wall(cost: Cost, count: int, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
    """`alpha` and the price of effort both near 1: rare under the priors, common in real tables."""
    values: Any = situations(cost, count, rng, WIDEN)[0]
    bend = 10 ** rng.uniform(-3.3, 0, count)
    values["alpha"], values["beta"] = 1 + bend, np.full(count, 0.5)
    values["gamma"] = 1 + (values["gamma"] - 1) * np.sqrt(bend)
    wanted = -bend * 10 ** rng.uniform(-1, 2, count) / np.sqrt(1 + 30 * bend)
    values["beta"] = expit(log_price(values, np) - wanted)
    values["mu_0"] = np.ones(count)
    return values, np.zeros(count)


def inverted_gaussian_network(rng: np.random.Generator, advance: Callable[[], None]) -> Network:
    costs = [cost for cost in COSTS.values() if not cost.is_power]
    steps = _STEPS["inverted_gaussian"]
    network = train_general(
        costs, "examples", examples=200_000, width=28, steps=steps, rng=rng, advance=advance
    )
    network.record["error"] = measured(costs[-1], network, _MEASURED, 1)
    return network


def _solved(
    model: Model, values: Values, x: Array, tilt: Array
) -> tuple[Values, Array, Array, Array]:
    case, _ = model.problem.reduce(x, perceive(values).belief_sd, values, tilt)  # type: ignore[call-arg]
    return case, model.solver.search(model.problem, case), *encode(case)


def rebuild(name: str) -> None:
    build = {"power": power_network, "inverted_gaussian": inverted_gaussian_network}[name]
    done = count(1)
    with progress_bar(quiet=False) as progress:
        network = build(np.random.default_rng(0), lambda: progress(name, next(done) / _STEPS[name]))
    network.save(Path(solvers.__file__).parent / "weights" / f"{name}.npz")
    print(name, network.record)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or _STEPS:
        rebuild(chosen)
