"""The typical subject's draws: trade-offs, and how well the chains mix."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesactor.fit_result import Fit
from bayesactor.inference.quantities import typical_rows
from bayesactor.plot import canvas

_DOTS = 1000


def pairs(fit: Fit, *, parameter: Any = None, ax: Any = None, by: str | None = None) -> Figure:
    """Each pair of the given parameters; by default all that are free."""
    names = canvas.chosen(parameter, list(fit.study.design.blocks), "free parameter")
    return _scatter(fit, list(combinations(names, 2)) or [(names[0], names[0])], ax, by)


def joint(fit: Fit, *, ax: Any = None, by: str | None = None) -> Figure:
    """`mu_0` against each of the cost's parameters, which explain a bias in place of it."""
    free = fit.study.design.blocks
    own = [parameter.name for parameter in fit.study.cost.own_parameters if parameter.name in free]
    return _scatter(
        fit,
        [
            (canvas.chosen("mu_0", list(fit.study.priors), "parameter")[0], name)
            for name in own or ["sigma_0"]
        ],
        ax,
        by,
    )


def ranks(fit: Fit, *, parameter: Any = None, ax: Any = None, by: str | None = None) -> Figure:
    """Each chain's share of the draws' ranks: level lines mean that the chains agree."""
    names = canvas.chosen(parameter, list(fit.study.design.blocks), "free parameter")
    t, codes, labels = _typical(fit, by)
    shown = [(name, code) for name in names for code in codes]
    figure, axes = canvas.panels(len(shown), ax, (2.1, 1.5), columns=2)
    for panel, (name, code) in zip(axes, shown, strict=True):
        draws, edges = t[:, :, code, fit.study.design.names.index(name)], np.linspace(0, 1, 11)
        shares = draws.ravel().argsort().argsort().reshape(draws.shape) / draws.size
        for chain, own in enumerate(shares):
            panel.stairs(
                np.histogram(own, edges, density=True)[0],
                edges,
                color=canvas.colour(chain),
                baseline=None,
            )
        panel.set(
            ylim=(0, 2), xlabel=f"rank of {canvas.text(name)} {labels[code]}", ylabel="density"
        )
    return figure


def _typical(fit: Fit, by: str | None) -> tuple[np.ndarray, range, list[str]]:
    """t as (chain, draw, level of `by`, parameter), averaged over all other factors."""
    rows = typical_rows(fit.study)
    t = fit.posterior.population_values_t(rows)
    codes, labels = canvas.groups(fit.study, by, rows) if by else (np.zeros(len(rows), int), [""])
    return (
        np.stack([t[:, :, codes == code].mean(axis=2) for code in range(len(labels))], 2),
        range(len(labels)),
        labels,
    )


def _scatter(fit: Fit, shown: list[tuple[str, str]], ax: Any, by: str | None) -> Figure:
    t, codes, labels = _typical(fit, by)
    t = t.reshape(-1, *t.shape[2:])
    values = fit.study.design.values(t[:: 1 + len(t) // _DOTS])
    figure, axes = canvas.panels(
        len(shown),
        ax,
        (2.6, 2.3) if len(shown) > 1 else (3.4, 2.9),
        columns=2 if len(shown) < 7 else 4,
    )
    for panel, (first, second) in zip(axes, shown, strict=True):
        for code in codes:
            panel.plot(
                values[first][:, code],
                values[second][:, code],
                ".",
                color=canvas.colour(code),
                markersize=2,
                alpha=0.4,
            )
        x, y = (canvas.truth(fit.trials.used, name) for name in (first, second))
        if x is not None and y is not None:
            panel.plot(np.median(x), np.median(y), "x", color="black")
        panel.set(
            xlabel=canvas.parameter_name(fit.study, first),
            ylabel=canvas.parameter_name(fit.study, second),
        )
        panel.locator_params(nbins=4)
    canvas.legend(axes[0], labels)
    return figure
