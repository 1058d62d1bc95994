"""The solvers' accuracy and throughput: `python benchmarks/solvers.py [accuracy] [speed] [own]`."""

import sys
import time
from pathlib import Path

import numpy as np
from scipy import integrate, optimize

import bayesactor as ba
from bayesactor.actor.choice import build_model
from bayesactor.actor.model import NEURAL
from bayesactor.parameters.costs import COSTS, find_cost
from bayesactor.solvers.closed_form import CLOSED_FORMS
from bayesactor.training.examples import measure_error
from bayesactor.training.train import measured

DRAWS = 100_000
SENSES = {"sigma": 0.2, "sigma_0": 0.35, "mu_0": 1.0, "sigma_r": 0.15, "scale": 1}
FUNCTIONS = {
    "power+linear": (
        {"alpha": 1.7, "beta": 0.85},
        lambda r, s: 0.85 * abs(r - s) ** 1.7 + 0.15 * r,
    ),
    "inverted_gaussian+linear": (
        {"width": 0.5, "beta": 0.85},
        lambda r, s: 0.85 * (1 - np.exp(-2 * (r - s) ** 2)) + 0.15 * r,
    ),
}


def show(name, error, extra=""):
    extra = "  alone {mean:.3%}, {p99:.2%}".format(**error["network_alone"]) + extra
    beside = f"{error['wrong_beside_a_jump']} wrong beside a jump"
    print(
        f"{name:32} mean {error['mean']:.5%}  p99 {error['p99']:.4%}  {beside}{extra}", flush=True
    )


def accuracy():
    for name, cost in COSTS.items():
        if name not in CLOSED_FORMS:
            model = build_model(
                cost, {n: p.default for n, p in cost.parameters.items()}, "neural", NEURAL
            )
            show(name, measure_error(cost, model, DRAWS, seed=2))


def by_quadrature(function, measurement):
    weight = 0.35**2 / (0.35**2 + 0.2**2)
    belief, belief_sd = measurement**weight, weight**0.5 * 0.2

    def expected(action):
        def integrand(u, v):
            cost = function(action * np.exp(0.15 * u), belief * np.exp(belief_sd * v))
            return cost * np.exp(-(u * u + v * v) / 2)

        return integrate.dblquad(integrand, -6, 6, -6, 6)[0]

    return optimize.minimize_scalar(expected, bracket=(0.8 * belief, belief), method="brent").x


def speed():
    for name, (own, function) in FUNCTIONS.items():
        started, few = time.perf_counter(), np.array([0.8, 1.3])
        expected = [by_quadrature(function, measurement) for measurement in few]
        slow = len(few) / (time.perf_counter() - started)
        for solver, count in (("neural", 1_000_000), ("exact", 20_000)):
            actor = ba.Actor(name, solver=solver, **SENSES, **own)
            np.testing.assert_allclose(actor.action(few), expected, rtol=1e-3)
            started = time.perf_counter()
            actor.action(np.random.default_rng(0).lognormal(0, 0.4, count))
            rate = count / (time.perf_counter() - started)
            print(
                f"{name:26}{solver:7}{rate:12,.0f}/s {rate / slow:14,.0f}× dblquad ({slow:.2f}/s)"
            )


def own():
    for name, method in (
        ("huber", "examples"),
        ("log_error", "examples"),
        ("log_error", "cost"),
        ("huber", "cost"),
    ):
        cost = find_cost(f"{Path(__file__).parents[1] / 'examples/my_costs.py'}:{name}")
        started = time.perf_counter()
        network = ba.train(cost, method=method, quiet=True)
        seconds, error = time.perf_counter() - started, measured(cost, network, DRAWS, seed=2)
        show(
            f"{name} from {method}",
            error,
            f"  {seconds:.0f} s",
        )


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "speed": speed, "own": own}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
