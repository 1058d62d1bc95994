"""The result of a comparison: the ranking, and what may be concluded from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from bayesactor.analysis import equivalence, ranking
from bayesactor.analysis.shares import CostShares, cost_shares
from bayesactor.fit_result import Fit
from bayesactor.inference.diagnostics import MAX_PARETO_K

_ORDER = ["label", "stimulus", "response"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`fits` are of the same trials; `failures` has the reason for each model that has no fit."""

    fits: Mapping[str, Fit]
    failures: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each trial's leave-one-out score under each model, indexed by subject."""
        aligned = {name: in_standard_order(fit.loo) for name, fit in self.fits.items()}
        subject = next(iter(aligned.values()))["subject"]
        return pd.DataFrame(
            {name: rows["elpd"].to_numpy() for name, rows in aligned.items()}, pd.Index(subject)
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each model, best first (docs/comparing.md)."""
        table = ranking.rank(self.scores, self.scores.index)
        fits = [self.fits[name] for name in table["model"]]
        table.insert(1, "cost", [fit.study.cost.label for fit in fits])
        table = table.assign(
            trustworthy=[fit.diagnostics["trustworthy"] for fit in fits],
            among_best_actors=table["model"].isin(self.best_actors),
            high_pareto_k=[int((fit.loo["pareto_k"] > MAX_PARETO_K).sum()) for fit in fits],
            refitted=[int(fit.loo["refitted"].sum()) for fit in fits],
            equivalent_to=[", ".join(self.equivalents(name)) for name in table["model"]],
        )
        failed = [
            {"model": n, "cost": n, "trustworthy": False, "error": e}
            for n, e in self.failures.items()
        ]
        return pd.concat([table, pd.DataFrame(failed)], ignore_index=True) if failed else table

    @cached_property
    def by_subject(self) -> pd.DataFrame:
        """The ranking within each subject."""
        subjects = next(iter(self.fits.values())).trials.subjects
        own = (self.scores.loc[[subject]] for subject in subjects)
        tables = [
            ranking.rank(scores, scores.index).assign(subject=scores.index[0]) for scores in own
        ]
        return pd.concat(tables, ignore_index=True)[
            ["subject", "model", "elpd", "elpd_diff", "dse"]
        ]

    @cached_property
    def shares(self) -> CostShares:
        """If each subject has a cost of its own: which one, and how common each is."""
        return cost_shares(
            self.scores[self.actors].groupby(level=0, sort=False).sum(), self.equivalents
        )

    @cached_property
    def actors(self) -> list[str]:
        """Best first."""
        ranked = self.scores.sum().sort_values(ascending=False).index
        return [name for name in ranked if self.fits[name].study.cost.has_actor]

    @cached_property
    def expected_losses(self) -> pd.DataFrame:
        """The ELPD that each column's model would lose on this design if the row's were true."""
        if not self.actors:
            return pd.DataFrame()
        return equivalence.expected_losses(
            {name: self.fits[name].posterior for name in self.actors}
        )

    def equivalents(self, name: str) -> list[str]:
        """The models that this design cannot tell from the given one."""
        if name not in self.actors:
            return []
        same = equivalence.equivalent_pairs(self.expected_losses)[name]
        return [other for other in self.actors if other != name and same[other]]

    def clearly_beats(self, first: str, second: str) -> bool:
        """By more than 4 and two standard errors, unless the design makes the two equivalent."""
        lead = ranking.clearly_beats(self.scores, self.scores.index, first, second)
        return lead and second not in self.equivalents(first)

    @cached_property
    def best_actors(self) -> list[str]:
        """The clear winner among the actors, or else the tied group."""
        return [name for name in self.actors if not self.clearly_beats(self.actors[0], name)]

    @property
    def shows_effort(self) -> bool:
        """Whether a cost with effort clearly beats every cost without, and the yardstick."""
        effortless = [name for name in self.actors if not self.fits[name].study.cost.has_effort]
        if not effortless or "regression" not in self.fits or self.actors[0] in effortless:
            return False
        parts = {name: self.fits[name].study.cost.parts for name in self.actors}
        if parts[self.actors[0]] not in map(parts.get, effortless):
            return False  # its other parts may be what wins
        return all(self.clearly_beats(self.actors[0], name) for name in [*effortless, "regression"])

    @cached_property
    def remedies(self) -> dict[str, list[str]]:
        """For each change of design, the equivalents of the best actor that it would set apart."""
        best = self.actors[0]
        rivals = self.equivalents(best)
        group = {name: self.fits[name].posterior for name in [best, *rivals]}
        found = {}
        for change, text in equivalence.CHANGES.items() if rivals else ():
            losses = equivalence.expected_losses(group, change)
            found[text] = [
                r for r in rivals if np.max([losses.loc[best, r], losses.loc[r, best]]) > 8
            ]
        return found

    def __repr__(self) -> str:
        from bayesactor.report.comparison_text import describe_comparison

        return describe_comparison(self)


def in_standard_order(trials: pd.DataFrame) -> pd.DataFrame:
    return trials.assign(label=trials["subject"].map(str)).sort_values(_ORDER, kind="stable")
