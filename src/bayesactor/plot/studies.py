"""Figures of comparisons, of recoveries and of the priors."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesactor.analysis import ranking
from bayesactor.analysis.solvability import Solvability
from bayesactor.comparison import Comparison, in_standard_order
from bayesactor.plot import canvas
from bayesactor.recovery import Recovery


def comparison(result: Comparison, *, ax: Any = None, by: str | None = None) -> Figure:
    """How far each model lies behind the best, with twice the larger standard error."""
    models, study = (
        result.table.dropna(subset="elpd")["model"].tolist(),
        next(iter(result.fits.values())).study,
    )
    rows = in_standard_order(study.trials.used)
    codes, names = canvas.groups(study, by, rows) if by else (np.zeros(len(rows), int), [""])
    figure, (panel,) = canvas.panels(1, ax, (5.2, 1.1 + 0.27 * len(models)))
    for code in np.unique(codes):
        scores = result.scores[codes == code]
        found = np.array(
            [ranking.difference(scores, scores.index, name, models[0]) for name in models]
        )
        quantiles = found[:, 0] + 2 * found[:, 1:].max(axis=1) * np.array([[-1], [0], [1]])
        canvas.intervals(
            panel,
            np.arange(len(models)) + 0.6 * ((code + 0.5) / len(names) - 0.5),
            quantiles,
            canvas.colour(code),
        )
    canvas.name_rows(panel, models)
    panel.axvline(0, color=canvas.GREY, linewidth=0.8)
    panel.set_xlabel("ELPD relative to the best")
    canvas.legend(panel, names)
    return figure


def recovery(
    result: Recovery, *, parameter: Any = None, ax: Any = None, by: str | None = None
) -> Figure:
    """Estimates against the truth, and the ranks' distance from uniform. `by` may be "row"."""
    estimates = result.estimates
    names = canvas.chosen(parameter, estimates["parameter"].unique(), "parameter")
    figure, axes = canvas.panels(2 * len(names), ax, (2.3, 2.2))
    for name, left, right in zip(names, axes[::2], axes[1::2], strict=True):
        own = estimates[estimates["parameter"] == name]
        for code, rows in own.groupby(
            canvas.chosen(by, ["row"], "column")[0] if by else 0 * own["row"]
        ):
            left.plot(rows["truth"], rows["median"], ".", color=canvas.colour(code), markersize=3)
        left.plot(*[[own["truth"].min(), own["truth"].max()]] * 2, "--", color=canvas.GREY)
        left.set(xlabel=f"true {canvas.text(name)}", ylabel="estimate")
        ranks = np.sort(own.loc[own["row"] == 0, "rank"])
        right.plot(
            ranks, (np.arange(len(ranks)) + 0.5) / len(ranks) - ranks, color=canvas.colour(0)
        )
        limit = 1.63 / np.sqrt(len(ranks))  # Kolmogorov's
        right.axhspan(-limit, limit, color=canvas.GREY, alpha=0.2, linewidth=0)
        right.set(xlabel="rank of the truth", ylabel="excess share", xlim=(0, 1))
    return figure


def solvability(result: Solvability, *, ax: Any = None, by: str | None = None) -> Figure:
    """The share of actors who give up, against each parameter; `by` splits at another's median."""
    draws = result.draws
    names = list(draws.columns.drop("gave_up"))
    upper = (
        draws[canvas.chosen(by, names, "parameter")[0]].rank(pct=True) > 0.5
        if by
        else pd.Series(False, draws.index)
    )
    figure, axes = canvas.panels(len(names), ax, (2.8, 2.2))
    for panel, name in zip(axes, names, strict=True):
        for code, rows in draws.groupby(upper.astype(int)):
            bins = rows.groupby(np.ceil(rows[name].rank(pct=True) * 12)).agg(
                x=(name, "median"), share=("gave_up", "mean")
            )
            panel.plot(
                bins["x"], 100 * bins["share"], "o-", color=canvas.colour(code), markersize=3
            )
        panel.set(xlabel=canvas.text(name), ylabel="give up (%)", ylim=(0, None))
    canvas.legend(axes[0], [f"low {by}", f"high {by}"] if by else [""])
    return figure
