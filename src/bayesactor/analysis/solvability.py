"""Where, under the priors, an actor gives up."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesactor.actor.choice import build_model
from bayesactor.actor.model import CHECK
from bayesactor.actor.simulation import actions
from bayesactor.inference.settings import check_settings, whole
from bayesactor.parameters.costs import DEFAULT_COST, Cost, find_cost
from bayesactor.parameters.priors import THESIS_STIMULI, choose_priors, with_preset
from bayesactor.training.examples import STIMULUS_SD


@dataclass(frozen=True, eq=False)
class Solvability:
    """`draws` has a row for each actor, with its parameters, its stimulus and `gave_up`."""

    cost: str
    draws: pd.DataFrame

    @property
    def share(self) -> float:
        return float(self.draws["gave_up"].mean())

    @property
    def table(self) -> pd.DataFrame:
        """The share that gives up in each fifth of each parameter's prior."""
        parts = []
        for name in self.draws.columns.drop("gave_up"):
            groups = self.draws.groupby(
                pd.qcut(self.draws[name].rank(method="first"), 5, labels=False) + 1
            )
            part = groups.agg(low=(name, "min"), high=(name, "max"), gave_up=("gave_up", "mean"))
            parts.append(part.rename_axis("fifth").reset_index().assign(parameter=name))
        return pd.concat(parts, ignore_index=True)[["parameter", "fifth", "low", "high", "gave_up"]]


def solvability(
    cost: str | Cost = DEFAULT_COST, *, draws: int = 20_000, **options: Any
) -> Solvability:
    """Solve actors drawn from the priors exactly. Takes `fix`, `prior`, `priors` and `seed`.

    Magnitudes are in units of `scale`. Stimuli lie around 1, or in the thesis's own range.
    """
    cost, count = find_cost(cost), whole("draws", draws, 10)
    settings = check_settings(cost, options)
    chosen = with_preset(settings.priors, settings.fix, settings.prior)
    priors, rng = (
        choose_priors(cost.parameters, *chosen, 1.0, STIMULUS_SD),
        np.random.default_rng(settings.seed),
    )
    values = {
        name: prior.value(rng.normal(prior.mean, prior.sd, count)) for name, prior in priors.items()
    }
    thesis = settings.priors == "thesis"
    stimulus = (
        rng.uniform(*THESIS_STIMULI, count) if thesis else rng.lognormal(0, STIMULUS_SD, count)
    )
    model = build_model(cost, {n: (p.low, p.high) for n, p in priors.items()}, "exact", CHECK)
    action = actions(
        model, dict(cost.constants) | values, stimulus * rng.lognormal(0, values["sigma"])
    )
    free = {
        name: value for name, value in values.items() if name != "lapse" and not priors[name].fixed
    }
    return Solvability(
        cost.label, pd.DataFrame({**free, "stimulus": stimulus, "gave_up": action == 0})
    )
