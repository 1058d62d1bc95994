"""A fit's findings as plain sentences and tables, for the terminal and the page."""

from typing import TYPE_CHECKING

import pandas as pd

from bayesactor.analysis.identifiability import design_limits
from bayesactor.report.tables import as_text, listed, number

if TYPE_CHECKING:
    from bayesactor.fit_result import Fit


def describe_fit(fit: "Fit") -> str:
    parts = [
        what_was_fitted(fit),
        trust(fit),
        adequacy(fit),
        as_text(main_estimates(fit)),
        *caveats(fit),
    ]
    return "\n\n".join(filter(None, parts))


def what_was_fitted(fit: "Fit") -> str:
    study, count = fit.study, len(fit.trials.subjects)
    subjects = f"{count} subjects, {'hierarchically' if study.pooled else 'each alone'}"
    return (
        f"{study.cost.label}: {fit.diagnostics['trials_used']:,} trials of"
        f" {subjects if count > 1 else 'one subject'}."
    )


def trust(fit: "Fit") -> str:
    record = fit.diagnostics
    if not record["trustworthy"]:
        inexact = record.get("least_exact_subject")
        cure = f"Leave {inexact} out with --where" if inexact else "Raise --max-draws"
        return (
            f"Not trustworthy: {'; '.join(record['problems'])}. Do not report these numbers."
            f" {cure}, or try a simpler cost or fewer varying parameters."
        )
    return (
        f"The computation is trustworthy: at least {record['min_ess']:,.0f} effective draws,"
        f" R-hat at most {record['max_rhat']:.3f}, in {record['seconds']:.1f} s."
    )


def adequacy(fit: "Fit") -> str:
    record = fit.diagnostics
    if "describes_data" not in record:
        return ""
    misfits, count = record["misfit_subjects"], len(fit.trials.subjects)
    named = listed([*list(misfits)[:8], *["others"] * (len(misfits) > 8)])
    subjects = (
        f" It fits {len(misfits)} of {count} subjects badly: {named}."
        if misfits and count > 1
        else ""
    )
    if record["describes_data"]:
        return (
            f"The model describes the data: the checks find no more misfit than chance"
            f" would.{subjects}"
        )
    reasons = record["misfit"] or sorted({reason for own in misfits.values() for reason in own})
    return f"The model does not describe all of the data: {'; '.join(reasons)}.{subjects}"


def main_estimates(fit: "Fit") -> pd.DataFrame:
    """The population's values; without one, each subject's."""
    rows = fit.summary()
    if fit.study.pooled:
        rows = rows[rows["subject"].isna() & ~rows["parameter"].str.endswith("_spread")]
    elif len(fit.trials.subjects) == 1:
        rows = rows.drop(columns="subject")
    labels = rows.loc[:, :"mean"].drop(columns="mean").dropna(axis=1, how="all").astype(object)
    beside_beta = rows["parameter"].str.match("beta($|_population)")
    notes = zip(rows["prior_driven"], beside_beta, strict=True)
    scale = f"at scale {fit.scale:.4g}"
    note = ["; ".join(["mostly prior"] * driven + [scale] * beta) for driven, beta in notes]
    return labels.where(labels.notna(), "").assign(**estimate_columns(rows), note=note)


def contrast_table(contrasts: pd.DataFrame) -> pd.DataFrame:
    chances = {"P(increase)": "p_increase", "P(within range)": "p_within"}
    shown = {
        title: contrasts[name].map("{:.3f}".format, na_action="ignore").fillna("")
        for title, name in chances.items()
        if name in contrasts
    }
    table = contrasts[["parameter", "contrast", "scale"]].assign(
        **estimate_columns(contrasts), **shown
    )
    return table.assign(**{"could also be": contrasts["could_also_be"]})


def estimate_columns(rows: pd.DataFrame) -> dict[str, list[str]]:
    intervals = [
        f"{number(low)} to {number(high)}"
        for low, high in zip(rows["low"], rows["high"], strict=True)
    ]
    return {"median": [number(value) for value in rows["median"]], "95% interval": intervals}


def learned(fit: "Fit") -> list[str]:
    """What the data determine directly, and the clear effects."""
    medians, said = fit.summary().groupby("parameter")["median"].median(), []
    direction = "overshoots" if medians["bias"] > 0 else "undershoots"
    pull = ", so responses are pulled towards the middle" if medians["slope"] < 0.95 else ""
    said.append(
        f"The median subject's responses follow the stimulus with a log-log slope of"
        f" {medians['slope']:.2f}{pull}."
        f" At a typical stimulus it {direction} by {abs(medians['bias']):.1%}, and varies by"
        f" {medians['variability']:.0%}."
    )
    if fit.study.formulas:
        table = fit.contrast()
        clear = table[
            (abs(table["p_increase"] - 0.5) > 0.475) & table["parameter"].isin(fit.study.priors)
        ]
        effects = [
            f"{r.parameter}, {r.contrast}: {r.scale} {number(r.median)}"
            for r in clear[:8].itertuples()
        ]
        said.append(
            f"Clear effects: {'; '.join(effects)}."
            if effects
            else "No parameter shows a clear effect."
        )
    return said


def caveats(fit: "Fit") -> list[str]:
    """What these data cannot tell."""
    table, said = fit.identifiability(), []
    if names := table.loc[table["prior_driven"], "parameter"].tolist():
        said.append(
            f"The data say little about {listed(names)}, where the interval mostly"
            f" repeats the prior."
            " Slope, bias and variability are what they determine directly."
        )
    pairs = {
        frozenset((name, other))
        for name, others in zip(table["parameter"], table["trades_with"], strict=True)
        for other in others.split(", ")
        if other
    }
    if pairs:
        said.append(
            f"These trade off: {'; '.join(sorted(' with '.join(sorted(pair)) for pair in pairs))}."
        )
    return said + design_limits(fit.posterior)
