"""Parameters and effects with their 95% intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesactor.analysis.contrasts import contrasted
from bayesactor.fit_result import Fit
from bayesactor.inference.formulas import Factor, level_codes
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.quantities import level_rows, subject_rows
from bayesactor.plot import canvas

_ROW = 0.17  # inches for each subject
_ONE_SCREEN = 30  # subjects


def prior_posterior(
    fit: Fit, *, parameter: Any = None, ax: Any = None, by: str | None = None
) -> Figure:
    """The typical subject's posterior over the prior (grey)."""
    study = fit.study
    names = canvas.chosen(parameter, list(study.design.blocks), "free parameter")
    figure, axes = canvas.panels(len(names), ax, (3.4, 2.2))
    for panel, name in zip(axes, names, strict=True):
        block = study.design.blocks[name]
        rows, prior = level_rows(block.formula), block.prior
        t = fit.posterior.population_t(name, rows).reshape(-1, len(rows))
        ends = min(prior.mean - 2.6 * prior.sd, t.min()), max(prior.mean + 2.6 * prior.sd, t.max())
        grid = np.linspace(*ends, 300)
        panel.fill_between(
            prior.value(grid),
            np.exp(-(((grid - prior.mean) / prior.sd) ** 2) / 2),
            color=canvas.GREY,
            alpha=0.25,
            linewidth=0,
        )
        codes, labels = (
            canvas.groups(study, by, rows)
            if by in rows
            else (range(len(rows)), canvas.level_names(block.formula.factors))
        )
        for code, draws in zip(codes, t.T, strict=True):
            density = np.exp(
                -(((grid[:, None] - draws[:: 1 + len(draws) // 2000]) / (0.25 * draws.std())) ** 2)
                / 2
            ).sum(axis=1)
            panel.plot(prior.value(grid), density / density.max(), color=canvas.colour(code))
        panel.set(
            xlabel=canvas.parameter_name(study, name),
            yticks=[],
            ylim=(0, 1.05),
            ylabel="relative density",
        )
        if prior.low >= 0 and (prior.high == np.inf or name == "lapse"):
            canvas.in_logs(panel, "x")
        canvas.legend(panel, labels)
    return figure


def subjects(fit: Fit, *, parameter: Any = None, ax: Any = None, by: str | None = None) -> Figure:
    """The subjects side by side. A cross marks the truth of simulated data."""
    study = fit.study
    names = canvas.chosen(parameter, list(study.design.blocks), "free parameter")
    figure, axes = canvas.panels(len(names), ax, (3.4, 1.1 + _ROW * len(fit.trials.subjects)))
    for panel, name in zip(axes, names, strict=True):
        block = study.design.blocks[name]
        rows, values = subject_values(fit.posterior, block.formula.factors)
        _forest(panel, fit, rows, values[name], canvas.truth(rows, name), by, block.formula.factors)
        panel.set_xlabel(canvas.parameter_name(study, name))
        if block.prior.low >= 0 and block.prior.high == np.inf:
            canvas.in_logs(panel, "x")
    return figure


def reliance(fit: Fit, *, ax: Any = None, by: str | None = None) -> Figure:
    """Each subject's log(sigma_0/sigma). Below 0, the prior counts for more than the senses."""
    formulas = (fit.study.formulas.get(name) for name in ("sigma", "sigma_0"))
    factors = list(
        dict.fromkeys(factor for formula in formulas if formula for factor in formula.factors)
    )
    rows, values = subject_values(fit.posterior, factors)
    wide, noise = canvas.truth(rows, "sigma_0"), canvas.truth(rows, "sigma")
    figure, (panel,) = canvas.panels(1, ax, (3.4, 1.1 + _ROW * len(fit.trials.subjects)))
    true = None if wide is None or noise is None else np.log(wide / noise)
    _forest(panel, fit, rows, np.log(values["sigma_0"] / values["sigma"]), true, by, factors)
    panel.axvline(0, color=canvas.GREY, linewidth=0.8)
    panel.set_xlabel("log(sigma_0/sigma)")
    return figure


def contrasts(fit: Fit, *, parameter: Any = None, ax: Any = None, by: str | None = None) -> Figure:
    """The effects of conditions and covariates; `by` picks one term."""
    table = fit.contrast(by=by)
    names = canvas.chosen(
        parameter,
        [name for name in contrasted(fit.study) if name in set(table["parameter"])],
        "contrast of",
    )
    rows = [table[table["parameter"] == name] for name in names]
    figure, axes = canvas.panels(len(names), ax, (4.2, 1.0 + 0.25 * max(map(len, rows))), columns=2)
    for panel, name, own in zip(axes, names, rows, strict=True):
        scale = own["scale"].iloc[0]
        canvas.intervals(
            panel,
            np.arange(len(own)),
            own[["low", "median", "high"]].to_numpy().T,
            canvas.colour(0),
        )
        canvas.name_rows(panel, own["contrast"].tolist())
        panel.axvline(float(scale == "ratio"), color=canvas.GREY, linewidth=0.8)
        panel.set_xlabel(f"{scale} in {canvas.text(name)}")
        panel.locator_params(axis="x", nbins=4)
    return figure


def tasks(
    fits: Mapping[str, Fit], *, parameter: Any = None, ax: Any = None, by: str | None = None
) -> Figure:
    """Several fits side by side. Magnitudes are relative to each task's typical stimulus."""
    known = list(dict.fromkeys(name for fit in fits.values() for name in fit.study.design.blocks))
    names = canvas.chosen(parameter, known, "free parameter")
    figure, axes = canvas.panels(len(names), ax, (4.2, 1.0 + 0.35 * len(fits)), columns=2)
    for panel, name in zip(axes, names, strict=True):
        for place, fit in enumerate(fits.values()):
            if block := fit.study.design.blocks.get(name):
                rows, relative = level_rows(block.formula), fit.study.cost.parameters[name].has_unit
                t = fit.posterior.population_t(name, rows)
                parts = (
                    [t[..., rows[by] == level] for level in rows[by].unique()]
                    if by in rows
                    else [t]
                )
                for code, part in enumerate(parts):
                    values = block.prior.value(part.mean(axis=-1)) / (
                        fit.study.typical if relative else 1
                    )
                    canvas.intervals(
                        panel,
                        np.array([place + 0.15 * code]),
                        np.quantile(values, canvas.BAND)[:, None],
                        canvas.colour(code),
                    )
                panel.set_xlabel(canvas.text(name) + " / typical stimulus" * relative)
        canvas.name_rows(panel, list(fits))
    return figure


def subject_values(
    posterior: Posterior, factors: list[Factor]
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """A row for each subject and level, and each parameter as (draws, rows)."""
    rows, draws = subject_rows(posterior.study, factors), posterior.draws.thinned(1000)
    design = posterior.study.design
    return rows, design.values(design.map_of(rows).t(draws.b, draws.effects))


def _forest(
    panel: Axes,
    fit: Fit,
    rows: pd.DataFrame,
    draws: np.ndarray,
    true: np.ndarray | None,
    by: str | None,
    factors: list[Factor],
) -> None:
    offsets, names = level_codes(factors, rows), canvas.level_names(factors)
    places = fit.study.design.subject_codes(rows) + 0.7 * ((offsets + 0.5) / len(names) - 0.5)
    codes, names = canvas.groups(fit.study, by, rows) if by else (offsets, names)
    quantiles = np.quantile(draws, canvas.BAND, axis=0)
    for code in np.unique(codes):
        canvas.intervals(
            panel, places[codes == code], quantiles[:, codes == code], canvas.colour(code)
        )
    if true is not None:
        panel.plot(true, places, "x", color="black", markersize=4, markeredgewidth=0.8)
    canvas.name_rows(panel, fit.trials.subjects)
    tall = len(fit.trials.subjects) > _ONE_SCREEN
    panel.tick_params(top=tall, labeltop=tall)
    canvas.legend(
        panel,
        names,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
        borderaxespad=0.5 + 2 * tall,
    )
