"""The result of a fit: its draws, data and settings, and what can be asked of it."""

import html
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from bayesactor.analysis import (
    checks,
    contrasts,
    identifiability,
    loo,
    measurements,
    prediction,
    reliability,
)
from bayesactor.errors import InputError
from bayesactor.inference import storage
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.settings import check_settings, for_cost, whole
from bayesactor.inference.study import Study
from bayesactor.jobs.threads import cached_alone
from bayesactor.parameters.costs import YARDSTICKS, Cost, find_cost
from bayesactor.parameters.parts import KINDS, without_parts
from bayesactor.trials.table import Trials


class Fit:
    """Made by `fit` or `load`. `datatree` has ArviZ's layout."""

    def __init__(self, datatree: xr.DataTree, study: Study) -> None:
        self.datatree, self.study = datatree, study

    @cached_alone
    def diagnostics(self) -> dict[str, Any]:
        return json.loads(self.datatree.attrs["diagnostics"])

    @cached_alone
    def posterior(self) -> Posterior:
        rung = storage.record_of(self.datatree)["rung"]
        return Posterior(self.study, storage.draws_of(self.datatree), rung)

    @property
    def trials(self) -> Trials:
        return self.study.trials

    @property
    def scale(self) -> float:
        """The magnitude that the cost counts as 1."""
        return self.study.scale

    def summary(self) -> pd.DataFrame:
        """One row for each posterior value (docs/results.md)."""
        return storage.unpack(self.datatree["summary"])

    def contrast(
        self,
        parameter: str | None = None,
        by: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        rope: contrasts.Range | Mapping[str, contrasts.Range] | None = None,
    ) -> pd.DataFrame:
        """The effects on one `parameter` or on all, of one term such as "group:session" or of all.

        `at` holds other variables at a level; otherwise they are averaged over. `rope` adds the
        probability that the effect lies within a range.
        """
        return contrasts.contrasts(self.posterior, parameter, by, at, rope)

    def predict(
        self,
        stimulus: Any,
        *,
        new_subject: bool = False,
        summary: bool = True,
        draws: int = 2000,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The predicted responses to an array of stimuli, or to a table of trials.

        What the table leaves open is filled in with every subject and level. The result has the
        median and the central 95%, or without `summary` a response for each draw.
        """
        thinned = self.posterior.thinned(whole("draws", draws))
        return prediction.predict(thinned, stimulus, new_subject, whole("seed", seed, 0), summary)

    def measurements(self, seed: int = 0) -> pd.DataFrame:
        """Each trial's inferred measurement with its 95% interval, and its chance of a lapse."""
        return measurements.measurements(self.posterior, whole("seed", seed, 0))

    @cached_alone
    def loo(self) -> pd.DataFrame:
        """Each trial's `elpd` when it is left out, with its `pareto_k` (docs/comparing.md)."""
        return loo.leave_one_out(self.posterior, refit=self.diagnostics["trustworthy"])

    @cached_alone
    def checks(self) -> checks.Checks:
        """The posterior predictive checks behind `diagnostics["describes_data"]`."""
        return checks.model_checks(self.posterior)

    def identifiability(self) -> pd.DataFrame:
        """For each parameter: its narrowing by the data, the prior's pull, its trade-offs."""
        return identifiability.by_parameter(self.posterior, self.summary())

    def reliability(self, column: str, *, quiet: bool = False) -> pd.DataFrame:
        """How stable each parameter is within a subject across the levels of a column.

        If no parameter varies by that column yet, this refits with all of them doing so.
        """
        factor = reliability.repeated_factor(self.study, column)
        fit, blocks = self, self.study.design.blocks
        if factor not in self.study.design.factors:
            written = self.study.written_formulas
            added = f"C(`{factor.column}`)"
            vary = {
                name: f"{written[name]} + {added}" if name in written else added for name in blocks
            }
            fit = self.refit(vary=vary, quiet=quiet)
        return reliability.reliability(fit.posterior, factor)

    def refit(
        self, cost: str | Cost | None = None, *, quiet: bool = False, **options: Any
    ) -> "Fit":
        """A new fit of the same rows on the same scale. An option given replaces the old one."""
        from bayesactor.fitting import fit_aloud

        if "zeros" in options:
            raise InputError("A refit keeps its rows. To treat zeros otherwise, use ba.fit.")
        kept_parts = {} if cost in YARDSTICKS else vars(self.study.cost.parts)
        cost = find_cost(cost or self.study.cost, kept_parts | options)
        options = without_parts(options)
        kept = for_cost(asdict(self.study.settings), cost)
        if kept["priors"] == "thesis":  # its scale stays, even if its priors go
            kept["scale"] = self.scale
        return fit_aloud(
            self.study.with_settings(cost, check_settings(cost, kept | options)), quiet
        )

    def save(self, path: str | Path) -> None:
        storage.write_tree(self.datatree, Path(path))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def __repr__(self) -> str:
        from bayesactor.report.text import describe_fit

        return describe_fit(self)


def load(path: str | Path, cost: Any = None, **parts: Any) -> Fit:
    """Open a saved fit. Predictions and refits need your own `cost` again, or your own parts."""
    for name in parts.keys() - KINDS:
        raise InputError(f'There is no option "{name}".')
    tree = storage.read_tree(Path(path))
    study = storage.study_of(tree)
    stored = study.cost
    given = replace(stored if cost is None else find_cost(cost), parts=stored.parts.changed(parts))
    if given != stored:
        raise InputError(
            f'{path} was fitted with "{stored.label}", and this is not the same function.'
        )
    return Fit(tree, replace(study, cost=given))
