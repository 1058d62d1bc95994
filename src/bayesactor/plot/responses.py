"""The data, with the band of responses that the model predicts."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesactor.analysis.prediction import response_quantiles, simulate_rows
from bayesactor.fit_result import Fit
from bayesactor.inference.formulas import level_codes
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.quantities import subject_rows
from bayesactor.inference.request import study_from
from bayesactor.parameters.costs import DEFAULT_COST
from bayesactor.plot import canvas

_NODES, _DRAWS = 6, 2000
_BAND = [0.05, 0.5, 0.95]  # lapses would widen a 95% band beyond use
_SHOWN_TRIALS = 1500  # in one panel


def predictive(
    fit: Fit, *, subject: Any = None, relative: bool = False, ax: Any = None, by: str | None = None
) -> Figure:
    """Each subject's responses or `relative` bias, with the median and 90% predictive band."""
    subjects = canvas.chosen(subject, fit.trials.subjects, "subject")
    figure, axes = canvas.panels(len(subjects), ax)
    for index, (panel, name) in enumerate(zip(axes, subjects, strict=True)):
        rows = fit.trials.used[fit.trials.used["subject"] == name]
        draw_responses(
            panel,
            fit.posterior,
            rows,
            predictive_bands(fit.posterior, rows, by),
            relative,
            by,
            index == 0,
        )
        panel.set_title(canvas.text(name), fontsize=10)
    return figure


def prior_predictive(
    source: Any, cost: Any = DEFAULT_COST, *, ax: Any = None, by: str | None = None, **options: Any
) -> Figure:
    """All responses with the band that the priors alone predict, for a fit or as for `ba.fit`."""
    study = source.study if isinstance(source, Fit) else study_from(source, cost, options)
    prior, rows = Posterior.prior(study, _DRAWS), study.trials.used
    figure, (panel,) = canvas.panels(1, ax, (4.4, 3.2))
    bands = predictive_bands(prior, rows.assign(subject=study.trials.subjects[0]), by)
    draw_responses(panel, prior, rows, bands, False, by, True)
    return figure


def predictive_bands(
    posterior: Posterior, rows: pd.DataFrame, by: str | None
) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """For each level in one subject's trials: its colour, some stimuli, and the quantiles there."""
    study = posterior.study
    factors = list(dict.fromkeys([*study.design.factors, *canvas.colouring(study, by)]))
    levels = subject_rows(study, factors, rows)
    extremes = rows["stimulus"].groupby(level_codes(factors, rows)).agg(["min", "max"]).to_numpy()
    stimuli = np.geomspace(extremes[:, 0] / 1.02, extremes[:, 1] * 1.02, _NODES, axis=1)
    grid = levels.loc[levels.index.repeat(_NODES)].assign(stimulus=stimuli.ravel())
    # The same noise at every stimulus keeps the band smooth.
    responses = simulate_rows(
        posterior.thinned(_DRAWS), grid, np.random.default_rng(0), common_noise=True
    )
    quantiles = response_quantiles(study, responses, _BAND).reshape(3, -1, _NODES).swapaxes(0, 1)
    return list(zip(canvas.groups(study, by, levels)[0], stimuli, quantiles, strict=True))


def draw_responses(
    panel: Axes,
    posterior: Posterior,
    rows: pd.DataFrame,
    bands: list,
    relative: bool,
    by: str | None,
    legend: bool,
) -> None:
    study, rows = posterior.study, rows[:: 1 + len(rows) // _SHOWN_TRIALS]
    codes, names = canvas.groups(study, by, rows)
    stimulus, response = rows["stimulus"].to_numpy(), rows["response"].to_numpy()

    def shown(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 100 * (y / x - 1) if relative else y

    heights = np.concatenate(
        [
            np.quantile(shown(stimulus, response), [0.02, 0.98]),
            *(shown(x, q).ravel() for _, x, q in bands),
        ]
    )
    low, high = heights.min() - 0.12 * np.ptp(heights), heights.max() + 0.12 * np.ptp(heights)
    dodge = 0.012 * np.ptp(stimulus) * (codes - codes.mean()) * (len(set(stimulus)) < 12)
    for code in np.unique(codes):
        x, y = (stimulus + dodge)[codes == code], shown(stimulus, response)[codes == code]
        panel.plot(
            x, y, ".", color=canvas.colour(code), markersize=3, alpha=0.45, markeredgewidth=0
        )
        for beyond, edge, marker in ((y > high, high, "^"), (y < low, low, "v")):
            if beyond.any():
                panel.plot(
                    x[beyond],
                    np.full(beyond.sum(), edge),
                    marker,
                    color=canvas.colour(code),
                    markersize=3,
                    clip_on=False,
                )
    for code, x, quantiles in bands:
        canvas.band(panel, x, shown(x, quantiles), canvas.colour(code), 0.15)
    ends = np.array([stimulus.min() / 1.02, stimulus.max() * 1.02])
    panel.plot(ends, shown(ends, ends), "--", color=canvas.GREY, linewidth=0.8)
    panel.set(ylim=(low, high), xlabel=canvas.axis_name(study, "stimulus"))
    panel.set_ylabel("bias (%)" if relative else canvas.axis_name(study, "response"))
    panel.locator_params(nbins=4)
    if legend:
        canvas.legend(panel, names, loc="upper right" if relative else "upper left")
