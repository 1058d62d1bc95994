"""An actor with known parameters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesactor.actor.arrays import magnitudes
from bayesactor.actor.batches import elementwise, log_densities
from bayesactor.actor.choice import build_model
from bayesactor.actor.model import EXACT, NEURAL
from bayesactor.actor.points import Points
from bayesactor.actor.simulation import actions, simulate_trials
from bayesactor.errors import InputError
from bayesactor.inference.circumstances import CUES, Circumstances, with_cue_labels
from bayesactor.inference.settings import CHOICES, check_choice, positive, whole
from bayesactor.jobs.progress import silent
from bayesactor.parameters.costs import Cost, find_cost
from bayesactor.parameters.parts import Parts, without_parts
from bayesactor.parts.context import SHOWN, context_of, in_scale, resolved
from bayesactor.parts.perception import perceive
from bayesactor.training.train import ensure_network
from bayesactor.trials.grid import Grid
from bayesactor.trials.table import read_trials

Cues = Mapping[str, Any] | None  # each cue's value on each trial; NaN where it is absent
_TABLE_WIDTH = 0.7  # of the log stimuli that share one policy


class Actor:
    """A Bayesian actor, such as `Actor("quadratic", sigma=.1, sigma_0=.3, mu_0=2, sigma_r=.1)`.

    `scale` is the magnitude that the cost counts as 1; only costs that depend on the unit need it.
    The solver "auto" is exact to five digits; "neural" is several times faster. Other
    parts are keywords too, such as `motor="gamma"` (docs/parts/).
    """

    def __init__(
        self,
        cost: str | Cost,
        *,
        scale: float | None = None,
        solver: str = "auto",
        shown: ArrayLike | None = None,
        **parameters: Any,
    ) -> None:
        self.cost, parameters = find_cost(cost, parameters), without_parts(parameters)
        if self.cost.parts.empirical != (shown is not None):
            raise InputError(
                'An actor with belief="empirical", and no other, needs the stimuli shown=.'
            )
        self.cost.require_actor()
        check_choice("solver", solver, CHOICES["solver"])
        given = {
            name: self.cost.parameter(name).check(v)
            for name, v in ({"lapse": 0} | parameters).items()
        }
        if missing := [name for name in self.cost.parameters if name not in given]:
            raise InputError(
                f'An actor with the cost "{self.cost.label}" needs {", ".join(missing)}.'
            )
        self.parameters = {name: given[name] for name in self.cost.parameters}
        ranges = {name: (value, value) for name, value in given.items()}
        self._exact = build_model(self.cost, ranges, "exact", EXACT)
        self._model = self._exact
        if solver == "neural":
            ensure_network(self.cost, silent)
            self._model = build_model(self.cost, ranges, solver, NEURAL)
        effortless = self.cost.built_in and given.get("beta", 1) == 1
        free = effortless or build_model(self.cost.plain, ranges, "exact", EXACT).table == "line"
        if scale is None and (not free or self.cost.parts.replaces("encoding")):
            raise InputError(
                f'"{self.cost.label}" depends on the unit, so this actor needs a scale:'
                " the magnitude that counts as 1. The papers use scale=1; a fit's"
                " is fit.scale."
            )
        self._shown = None if shown is None else magnitudes("stimulus", shown).ravel()
        typical = given["mu_0"] if self._shown is None else self._shown[0]
        self.scale = typical if scale is None else positive("scale", scale)
        self._values = dict(self.cost.constants) | {
            name: value / self.scale if self.cost.parameters[name].has_unit else value
            for name, value in given.items()
        }

    def action(self, measurement: ArrayLike) -> np.ndarray:
        """The best action for each measurement; 0 where the actor gives up.

        With cues, the measurement is that of all together; with learning, it is the first.
        """
        measured, ones = magnitudes("measurement", measurement), np.ones(1)
        values, _ = self._situation(ones, dict.fromkeys(self.cost.parts.cues, ones))
        values = {name: np.squeeze(value) for name, value in values.items()}
        return self.scale * actions(self._model, values, measured / self.scale)

    def log_likelihood(
        self, stimulus: ArrayLike, response: ArrayLike, cues: Cues = None
    ) -> np.ndarray:
        """Each response's log density in the data's unit; for a 0, the log chance of giving up."""
        given = magnitudes("stimulus", stimulus), magnitudes("response", response, zero=True)
        try:
            stimuli, responses = np.broadcast_arrays(*given)
        except ValueError:
            raise InputError(
                f"There are {given[0].size} stimuli but {given[1].size} responses."
            ) from None
        values, features = self._situation(stimuli.ravel(), cues)
        keys = np.broadcast_arrays(
            np.log(stimuli.ravel() / self.scale) // _TABLE_WIDTH, values["sigma"]
        )
        _, first, cell = np.unique(keys, return_index=True, return_inverse=True, axis=1)
        values = {name: v[first] if np.ndim(v) else v for name, v in values.items()}
        points = Points.of(cell, stimuli.ravel(), responses.ravel(), Grid(), self.scale, features)
        extremes = np.stack(points.span[:2]) + 7 * values["sigma"] * np.array([[-1], [1]])
        x = perceive(values).log_median(extremes, np.log(values["mu_0"]))
        covered = (
            self._model == self._exact
            or elementwise(type(self._model).covers, self._model, values, x).all()
        )
        model = replace(self._model if covered else self._exact, zeros=True)
        densities = log_densities(model, values, points)[0] + points.log_jacobian
        impossible = points.observed.gave_up & (densities < -1e4)
        return np.where(impossible, -np.inf, densities)[points.of_trial].reshape(stimuli.shape)

    def simulate(self, stimulus: ArrayLike, seed: int = 0, cues: Cues = None) -> pd.DataFrame:
        """One trial for each stimulus, in this order: its measurement, action and response."""
        stimuli, rng = (
            magnitudes("stimulus", stimulus).ravel(),
            np.random.default_rng(whole("seed", seed, 0)),
        )
        values, features = self._situation(stimuli, cues)
        trials = simulate_trials(self._model, values, stimuli, self.scale, rng, features=features)
        return pd.DataFrame({"stimulus": stimuli, **(cues or {}), **trials._asdict()})

    def _situation(
        self, stimuli: np.ndarray, cues: Cues
    ) -> tuple[dict[str, Any], tuple[np.ndarray, ...]]:
        """The values and the features of these trials."""
        parts = self.cost.parts
        if set(cues or ()) != set(parts.cues):
            raise InputError(
                f"This actor's cues are ({', '.join(parts.cues)}). Give each, as cues=."
            )
        if not parts:
            return self._values, ()
        context: dict[str, Any] = {}
        if self._shown is not None:
            shown = np.log(self._shown)
            context = context_of(
                replace(parts, cues=()), shown, [], shown[:, None], min(SHOWN, len(set(shown)))
            )
            parts = replace(parts, belief=Parts.belief)
        try:
            table = pd.DataFrame({"stimulus": stimuli, "response": stimuli, **(cues or {})})
        except ValueError:
            raise InputError("Each cue needs one value for each stimulus.") from None
        circumstances = Circumstances(parts, with_cue_labels(read_trials(table), parts), self.scale)
        used = circumstances.trials.used
        context |= circumstances.in_groups(pd.factorize(used.get(CUES, used["subject"]))[0])
        values = resolved(self._values | in_scale(context, self.scale))
        return values, circumstances.features_at(used)

    def __repr__(self) -> str:
        shown: dict[str, Any] = {**self.parameters, "scale": self.scale}
        return f'Actor("{self.cost.label}", {", ".join(f"{n}={v:g}" for n, v in shown.items())})'
