"""Checks that can fail."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from bayesactor.fit_result import Fit
from bayesactor.plot import canvas

_BINS = 8


def pit(fit: Fit, *, ax: Any = None, by: str | None = None) -> Figure:
    """LOO-PIT: flat within the grey band if the predictive intervals cover as they should."""
    codes, names = canvas.groups(fit.study, by, fit.trials.used)
    figure, (panel,) = canvas.panels(1, ax, (4.2, 3))
    values, edges = fit.checks.trials["pit"].to_numpy(), np.linspace(0, 1, 21)
    for code in np.unique(codes):
        panel.stairs(
            np.histogram(values[codes == code], edges, density=True)[0],
            edges,
            color=canvas.colour(code),
            baseline=None,
        )
    error = 2 * np.sqrt(19 / np.unique(codes, return_counts=True)[1].min())
    panel.axhspan(1 - error, 1 + error, color=canvas.GREY, alpha=0.2, linewidth=0)
    panel.set(xlabel="predicted chance of a smaller response", ylabel="density", ylim=(0, None))
    canvas.legend(panel, names, loc="lower center", ncols=2)
    return figure


def residuals(fit: Fit, *, against: Any = None, ax: Any = None, by: str | None = None) -> Figure:
    """The standardised residuals' mean (should be 0) and sd (1), with two standard errors."""
    trials, stimulus = fit.checks.trials, canvas.axis_name(fit.study, "stimulus")
    options = {
        "stimulus": (np.exp(trials["log_stimulus"]), stimulus),
        "previous": (np.exp(trials["log_previous"]), f"previous {stimulus}"),
        "trial": (trials["order"], "trial number"),
    }
    shown = canvas.chosen(against, list(options), "predictor")
    figure, axes = canvas.panels(2 * len(shown), ax, (4.2, 1.6), columns=len(shown))
    codes, names = canvas.groups(fit.study, by, fit.trials.used)
    for index, (x, label) in enumerate(options[name] for name in shown):
        table = pd.DataFrame(
            {"x": x, "z": ndtri(trials["pit"].clip(1e-4, 1 - 1e-4)), "code": codes}
        ).dropna()
        means, spreads = axes[index], axes[len(shown) + index]
        for code, rows in table.groupby("code"):
            bins = rows.groupby(np.ceil(rows["x"].rank(pct=True) * _BINS)).agg(
                x=("x", "mean"), mean=("z", "mean"), sd=("z", "std"), n=("z", "size")
            )
            style: dict[str, Any] = {
                "fmt": "o-",
                "color": canvas.colour(code),
                "markersize": 3,
                "linewidth": 0.8,
            }
            means.errorbar(bins["x"], bins["mean"], 2 / np.sqrt(bins["n"]), **style)
            spreads.errorbar(bins["x"], bins["sd"], np.sqrt(2 / bins["n"]), **style)
        for panel, expected, name in ((means, 0, "mean"), (spreads, 1, "sd")):
            panel.axhline(expected, color=canvas.GREY, linewidth=0.8)
            panel.set_ylabel(f"residual {name}")
        spreads.set_xlabel(label)
    canvas.legend(axes[0], names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return figure
