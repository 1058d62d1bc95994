"""A comparison's findings as plain sentences and a table."""

from typing import TYPE_CHECKING

import pandas as pd

from bayesactor.analysis.identifiability import design_limits
from bayesactor.report.tables import as_text, listed

if TYPE_CHECKING:
    from bayesactor.comparison import Comparison
    from bayesactor.fit_result import Fit

# parameter of the regression: (what actors can do, the finding below that, the finding above)
_FEATURES = {
    "skew": ((0, 0), "a long tail of small responses", "a long tail of large responses"),
    "noise_slope": (
        (0, 0),
        "relative noise that falls with the stimulus",
        "relative noise that grows with the stimulus",
    ),
    "degrees": ((15, float("inf")), "heavy tails", ""),
    "exponent": ((0, 1), "responses that fall with the stimulus", "slopes above 1"),
}


def describe_comparison(comparison: "Comparison") -> str:
    return "\n\n".join(
        [as_text(ranking_table(comparison)), *findings(comparison), *limits(comparison)]
    )


def ranking_table(comparison: "Comparison") -> pd.DataFrame:
    table = comparison.table.dropna(subset="elpd")
    shown = table[["model"]].assign(
        **{n: table[n].map("{:.1f}".format) for n in ("elpd", "elpd_diff", "dse", "dse_clustered")}
    )
    return shown.assign(
        weight=table["weight"].map("{:.2f}".format),
        trustworthy=table["trustworthy"].map({True: "yes", False: "NO"}),
    )


def findings(comparison: "Comparison") -> list[str]:
    table, best, said = comparison.table, comparison.best_actors, []
    if doubtful := table.loc[~table["trustworthy"].astype(bool), "model"].tolist():
        said.append(f"Not trustworthy, or failed: {listed(doubtful)}. The ranking is provisional.")
    if len(best) > 1:
        said.append(f"No cost wins clearly. These are tied: {listed(best)}.")
    elif len(comparison.actors) > 1:
        said.append(f"Among the actors, {best[0]} wins clearly.")
    if best and "regression" in comparison.fits and comparison.clearly_beats("regression", best[0]):
        features = _missed(comparison.fits["regression"]) or [
            "differences between subjects or conditions"
        ]
        said.append(
            f"The regression, which has no actor, clearly beats every actor. It finds"
            f" {listed(features)}, which they fail to describe."
        )
    if comparison.shows_effort:
        said.append(
            "The data support an effort: it beats the costs without one, and the yardstick."
        )
    elif any(comparison.fits[name].study.cost.has_effort for name in comparison.actors):
        said.append(
            "The data are no evidence of effort: that needs a clear win over the costs"
            " without one and over the yardstick."
        )
    return said


def limits(comparison: "Comparison") -> list[str]:
    if not comparison.actors:
        return []
    best, said = comparison.actors[0], []
    if rivals := comparison.equivalents(best):
        said.append(
            f"On this design, {best} is indistinguishable from {listed(rivals)}: they can"
            f" mimic each other, and a difference in their scores comes from the priors."
        )
        helpful = {change: names for change, names in comparison.remedies.items() if names}
        said += [
            f"With {change}, the data could tell it from {listed(names)}."
            for change, names in helpful.items()
        ]
        if not helpful:
            said.append(
                "Neither a further level of perceptual noise nor a wider range of stimuli"
                " would separate them."
            )
    return said + design_limits(comparison.fits[best].posterior)


def _missed(regression: "Fit") -> list[str]:
    summary, found = regression.summary(), []
    for name, ((least, most), below, above) in _FEATURES.items():
        rows = summary[summary["parameter"] == name + "_population" * regression.study.pooled]
        found += [below] * bool((rows["high"] < least).mean() >= 0.5) + [above] * bool(
            (rows["low"] > most).mean() >= 0.5
        )
    return found
