"""One simulated data set and what a fit makes of it: the unit of recovery and planning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesactor.analysis.contrasts import contrasts
from bayesactor.analysis.loo import leave_one_out
from bayesactor.analysis.prediction import simulate_rows
from bayesactor.analysis.ranking import clearly_beats
from bayesactor.analysis.synthetic import respond
from bayesactor.inference.diagnostics import verdict
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.quantities import Quantity, quantities, subject_rows
from bayesactor.inference.sampling import sample
from bayesactor.inference.study import Study
from bayesactor.inference.summary import describe
from bayesactor.jobs.progress import silent


@dataclass(frozen=True, eq=False)
class Replicate:
    """The truth is `given` values, or else a draw from `source`, or else one from the priors."""

    study: Study  # its responses are only placeholders
    index: int
    source: Posterior | None = None
    given: tuple[Mapping[str, Any], Mapping[str, Any]] | None = None  # values and spreads
    rivals: Sequence[Study] = field(default=())
    contrast: tuple[str, str | None] | None = None

    def described(self, design: str) -> str:
        """Everything that determines the result; `design` describes the study."""
        source = self.source and self.source.draws.thinned(3).b.tolist()
        return repr(
            (
                design,
                self.index,
                source,
                self.given,
                [rival.cost for rival in self.rivals],
                self.contrast,
            )
        )


def run_replicate(replicate: Replicate) -> dict[str, Any]:
    """A fit that fails is a result too."""
    try:
        return _run(replicate)
    except (ArithmeticError, ValueError, RuntimeError) as error:
        return {"trustworthy": False, "error": f"{type(error).__name__}: {error}"}


def _run(replicate: Replicate) -> dict[str, Any]:
    rng = np.random.default_rng([replicate.study.settings.seed, replicate.index])
    rows, truth = _simulate(replicate, rng)
    if replicate.study.settings.zeros != "gave-up":
        rows = rows[rows["response"] > 0]
    seed, posteriors, result = int(rng.integers(2**31)), {}, {"trustworthy": True, "estimates": []}
    for study in (replicate.study, *replicate.rivals):
        study = study.on_rows(rows, settings=replace(study.settings, seed=seed))
        drawn = sample(study, silent)
        result["trustworthy"] &= verdict(drawn.convergence, study.settings.ess, drawn.record)[
            "trustworthy"
        ]
        posteriors[study.cost.label] = Posterior(study, drawn.draws, drawn.rung)
        if len(posteriors) == 1:
            result["estimates"] = [
                row for q in drawn.quantities for row in _estimates(q, truth.get(q.name), rng)
            ]
    first = replicate.study.cost.label
    if replicate.rivals:
        scores = pd.DataFrame(
            {name: leave_one_out(posterior)["elpd"] for name, posterior in posteriors.items()}
        )
        best = scores.sum().idxmax()
        result |= {
            "best": best,
            "clear": all(
                clearly_beats(scores, rows["subject"], best, n) for n in scores if n != best
            ),
        }
    if replicate.contrast:
        result["p_increase"] = float(
            contrasts(posteriors[first], *replicate.contrast)["p_increase"].iloc[0]
        )
    return result


def _simulate(
    replicate: Replicate, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    study, rows = replicate.study, replicate.study.trials.used
    if replicate.given:
        values = {
            **{name: prior.low for name, prior in study.priors.items() if prior.fixed},
            **replicate.given[0],
        }
        rows = respond(rows, study.cost, values, replicate.given[1], study.scale, rng)
        by_level = {
            name: subject_rows(study, block.formula.factors, rows)
            for name, block in study.design.blocks.items()
        }
        return rows, {name: own[f"true_{name}"].to_numpy() for name, own in by_level.items()}
    draws = replicate.source.draws.flat() if replicate.source else study.design.prior_draws(1, rng)
    actor = Posterior(study, draws.take([rng.integers(len(draws.b))]).take(None), rung=2)
    truth = {
        quantity.name: quantity.values[0, 0]
        for quantity in quantities(study, actor.model, actor.draws)
    }
    return rows.assign(response=simulate_rows(actor, rows, rng, features=study.features)[0]), truth


def _estimates(
    quantity: Quantity, truth: np.ndarray | None, rng: np.random.Generator
) -> list[dict[str, Any]]:
    values = quantity.values
    table = pd.DataFrame(
        {"parameter": quantity.name, "row": range(values.shape[-1]), **describe(values)}
    )
    if truth is not None:
        below, ties = (values < truth).sum(axis=(0, 1)), (values == truth).sum(axis=(0, 1))
        rank = (below + rng.random(len(truth)) * (ties + 1)) / (values[..., 0].size + 1)
        table = table.assign(truth=truth, rank=rank)
    return table.to_dict("records")
