"""Amortising a user's cost: training its network, measuring it, and keeping it in the cache."""

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from bayesactor.actor.choice import (
    cached_network_path,
    general_problem,
    network_for,
    unsaved_networks,
)
from bayesactor.actor.model import NEURAL, Model
from bayesactor.errors import InputError
from bayesactor.inference.settings import check_choice, whole
from bayesactor.jobs.progress import Progress, notices, progress_bar
from bayesactor.parameters.costs import Cost, find_cost
from bayesactor.solvers.general_network import GeneralNetworkSolver
from bayesactor.solvers.network import Network

STEPS = 150
_HELD_OUT = 20_000


def train(
    cost: Any, *, method: str = "examples", steps: int = STEPS, seed: int = 0, quiet: bool = False
) -> Network:
    """Train a network for your own cost. Every later fit with this cost uses it.

    The `method` "examples" learns from solved cases; "cost" descends the expected cost directly.
    The result's `record["error"]` is measured on held-out cases, against the exact solver.
    """
    own = find_cost(cost)
    check_choice("method", method, ("examples", "cost"))
    if not own.fingerprint:
        raise InputError(f'The cost "{own.name}" is built in and needs no training.')
    with progress_bar(quiet) as progress:
        return _train(own, method, whole("steps", steps), whole("seed", seed, 0), progress)


def ensure_network(cost: Cost, progress: Progress) -> None:
    if cost.fingerprint and network_for(cost) is None:
        notices.warning(f"Training a network for {cost.name}. That takes a minute or two, once.")
        _train(cost, "examples", STEPS, 0, progress)


def use_network(cost: Cost, path: str | Path) -> None:
    network = Network.load(path)
    if network.record.get("fingerprint") != cost.fingerprint:
        raise InputError(
            f"{path} was trained for another function or other priors. Train it again."
        )
    _keep(cost, network)


def measured(cost: Cost, network: Network, draws: int, seed: int) -> dict[str, Any]:
    from bayesactor.training.examples import measure_error

    problem = general_problem(cost, NEURAL.cost_nodes, convex=not network.record["jumps"])
    return measure_error(
        cost, Model(problem, GeneralNetworkSolver(network, True), "polyline", NEURAL), draws, seed
    )


def _train(cost: Cost, method: str, steps: int, seed: int, progress: Progress) -> Network:
    from bayesactor.training.general import train_general

    done = count(1)
    progress("Solving examples", 0)
    network = train_general(
        [cost],
        method,
        examples=60_000,
        width=20,
        steps=steps,
        rng=np.random.default_rng([seed, 0]),
        advance=lambda: progress("Training", next(done) / steps),
    )
    progress("Measuring the error", 1)
    network.record.update(
        fingerprint=cost.fingerprint, error=measured(cost, network, _HELD_OUT, seed + 1)
    )
    _keep(cost, network)
    return network


def _keep(cost: Cost, network: Network) -> None:
    try:
        network.save(cached_network_path(cost))
    except InputError:
        unsaved_networks[cost.fingerprint] = network
