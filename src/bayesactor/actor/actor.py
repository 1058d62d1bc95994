"""An actor with known parameters."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesactor.actor.arrays import magnitudes
from bayesactor.actor.batches import elementwise, log_densities
from bayesactor.actor.choice import build_model
from bayesactor.actor.model import EXACT, NEURAL, Model
from bayesactor.actor.points import Points
from bayesactor.actor.simulation import actions, simulate_trials
from bayesactor.errors import InputError
from bayesactor.inference.settings import CHOICES, check_choice, positive, whole
from bayesactor.jobs.progress import silent
from bayesactor.parameters.costs import Cost, find_cost
from bayesactor.parts.perception import perceive
from bayesactor.training.train import ensure_network
from bayesactor.trials.grid import Grid

_TABLE_WIDTH = 0.7  # of the log stimuli that share one policy table


class Actor:
    """A Bayesian actor, such as `Actor("quadratic", sigma=.1, sigma_0=.3, mu_0=2, sigma_r=.1)`.

    `scale` is the magnitude that the cost counts as 1; only costs that depend on the unit need it.
    The solver "auto" is exact to five digits; "neural" is several times faster.
    """

    def __init__(
        self,
        cost: str | Cost,
        *,
        scale: float | None = None,
        solver: str = "auto",
        **parameters: float,
    ) -> None:
        self.cost = find_cost(cost)
        self.cost.require_actor()
        check_choice("solver", solver, CHOICES["solver"])
        given = {
            name: self.cost.parameter(name).check(v)
            for name, v in ({"lapse": 0} | parameters).items()
        }
        if missing := [name for name in self.cost.parameters if name not in given]:
            raise InputError(
                f'An actor with the cost "{self.cost.name}" needs {", ".join(missing)}.'
            )
        self.parameters = {name: given[name] for name in self.cost.parameters}
        ranges = {name: (value, value) for name, value in given.items()}
        self._exact = build_model(self.cost, ranges, "exact", EXACT)
        self._model = self._exact
        if solver == "neural":
            ensure_network(self.cost, silent)
            self._model = build_model(self.cost, ranges, solver, NEURAL)
        effortless = self.cost.built_in and given.get("beta", 1) == 1
        if scale is None and not effortless and self._exact.table != "line":
            raise InputError(
                f'The cost "{self.cost.name}" depends on the unit, so this actor needs a scale:'
                " the magnitude that the cost counts as 1. The papers use scale=1; a fit's"
                " is fit.scale."
            )
        self.scale = given["mu_0"] if scale is None else positive("scale", scale)
        self._values = dict(self.cost.constants) | {
            name: value / self.scale if self.cost.parameters[name].has_unit else value
            for name, value in given.items()
        }

    def action(self, measurement: ArrayLike) -> np.ndarray:
        """The best action for each measurement; 0 where the actor gives up."""
        measured = magnitudes("measurement", measurement)
        return self.scale * actions(self._model, self._values, measured / self.scale)

    def log_likelihood(self, stimulus: ArrayLike, response: ArrayLike) -> np.ndarray:
        """Each response's log density in the data's unit; for a 0, the log chance of giving up."""
        given = magnitudes("stimulus", stimulus), magnitudes("response", response, zero=True)
        try:
            stimuli, responses = np.broadcast_arrays(*given)
        except ValueError:
            raise InputError(
                f"There are {given[0].size} stimuli but {given[1].size} responses."
            ) from None
        cell = np.unique(np.log(stimuli.ravel() / self.scale) // _TABLE_WIDTH, return_inverse=True)[
            1
        ]
        points = Points.of(cell, stimuli.ravel(), responses.ravel(), Grid(), self.scale)
        reach = 7 * self._values["sigma"] * np.array([[-1], [1]])
        extremes = np.stack(points.span[:2]) + reach
        x = perceive(self._values).log_median(extremes, np.log(self._values["mu_0"]))
        covered = (
            self._model == self._exact
            or elementwise(Model.covers, self._model, self._values, x).all()
        )
        model = replace(self._model if covered else self._exact, zeros=True)
        densities = log_densities(model, self._values, points)[0] + points.log_jacobian
        impossible = points.observed.gave_up & (densities < -1e4)
        return np.where(impossible, -np.inf, densities)[points.of_trial].reshape(stimuli.shape)

    def simulate(self, stimulus: ArrayLike, seed: int = 0) -> pd.DataFrame:
        """One trial for each stimulus: its measurement, action and response."""
        stimuli, rng = (
            magnitudes("stimulus", stimulus).ravel(),
            np.random.default_rng(whole("seed", seed, 0)),
        )
        trials = simulate_trials(self._model, self._values, stimuli, self.scale, rng)
        return pd.DataFrame({"stimulus": stimuli, **trials._asdict()})

    def __repr__(self) -> str:
        shown: dict[str, Any] = {**self.parameters, "scale": self.scale}
        return f'Actor("{self.cost.name}", {", ".join(f"{n}={v:g}" for n, v in shown.items())})'
