"""What the actors believe and want, and how that makes their bias."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

from bayesactor.actor.batches import elementwise
from bayesactor.actor.model import Model
from bayesactor.actor.simulation import actions
from bayesactor.fit_result import Fit
from bayesactor.inference.formulas import level_codes
from bayesactor.inference.quantities import typical_rows
from bayesactor.inference.study import Study
from bayesactor.inference.target import valuation_of
from bayesactor.parts.belief import prior_mixture
from bayesactor.parts.costs import cost_function
from bayesactor.parts.perception import perceive
from bayesactor.plot import canvas
from bayesactor.plot.estimates import subject_values
from bayesactor.solvers.mixture_problem import MixtureProblem

_DRAWS = 300


def cost_curves(fit: Fit, *, subject: Any = None, ax: Any = None, by: str | None = None) -> Figure:
    """The cost of each response to the typical stimulus: the typical subject's with its band,
    over each subject's median. Give `subject` for a panel with that subject's own band."""
    study = fit.study
    response = study.typical * np.linspace(0.4, 1.6, 49)

    def curves(values: dict[str, np.ndarray]) -> np.ndarray:
        own = {
            n: v[..., None] / (study.scale if study.cost.parameters[n].has_unit else 1)
            for n, v in values.items()
            if n in study.cost.parameters
        }
        cost = jax.jit(partial(cost_function, study.cost))(
            response / study.scale, study.typical / study.scale, own
        )
        return np.broadcast_to(cost, (*values["lapse"].shape, len(response)))

    names = [parameter.name for parameter in study.cost.own_parameters]
    figure = _curves(
        fit, names, response, curves, subject, ax, by, canvas.axis_name(study, "response"), "cost"
    )
    for panel in figure.axes if ax is None else np.ravel(ax):
        panel.axvline(study.typical, color=canvas.GREY, linewidth=0.8, linestyle="--")
    return figure


def prior_beliefs(
    fit: Fit, *, subject: Any = None, ax: Any = None, by: str | None = None
) -> Figure:
    """The prior beliefs against the range of the stimuli (grey), laid out as `cost_curves`."""
    stimuli, parts = fit.trials.used["stimulus"], fit.study.cost.parts
    names = ["mu_0", "sigma_0", *(parameter.name for parameter in parts.belief.parameters)]
    grid = np.geomspace(stimuli.min() / 2.5, stimuli.max() * 2.5, 80)

    def curves(values: dict[str, Any]) -> Any:
        own = {name: value[..., None] for name, value in values.items()}
        return sum(
            share * np.exp(-((np.log(grid / centre) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
            for share, centre, sd in jax.device_get(prior_mixture(parts, own))
        )

    label = canvas.axis_name(fit.study, "stimulus")
    figure = _curves(fit, names, grid, curves, subject, ax, by, label, "density over the log")
    for panel in figure.axes if ax is None else np.ravel(ax):
        panel.axvspan(
            stimuli.min(), stimuli.max(), color=canvas.GREY, alpha=0.12, linewidth=0, zorder=0
        )
        panel.set_ylim(bottom=0)
        canvas.in_logs(panel, "x")
    return figure


def bias_sources(fit: Fit, *, ax: Any = None, by: str | None = None) -> Figure:
    """The typical subject's bias in the mean response, as three factors that multiply."""
    study, rows = fit.study, typical_rows(fit.study)
    t = fit.posterior.thinned(_DRAWS).population_values_t(rows)[0]
    values = {name: value[..., None] for name, value in valuation_of(study).values(t).items()}
    stimulus = np.exp(
        rows[["log_stimulus"]].to_numpy() + rows[["log_sd"]].to_numpy() * np.linspace(-1.5, 1.5, 9)
    )
    scaled = stimulus / study.scale
    model, noise = fit.posterior.model, values["sigma_r"]
    belief, mean_factor = elementwise(_belief_and_motor, model, values, np.log(scaled))
    calm = {"sigma_r": np.full_like(noise, 1e-2), "floor": 0 * noise}
    steady = actions(model, values | {n: v for n, v in calm.items() if n in values}, scaled)
    mean = actions(model, values, scaled) * mean_factor
    motor = np.divide(mean, steady, np.ones_like(mean), where=steady > 0)
    factors = {
        "the prior's pull": belief / scaled,
        "the cost": steady / belief,
        "the motor noise": motor,
    }
    figure, axes = canvas.panels(3, ax, (4.2, 1.8), columns=1)
    codes, names = canvas.groups(study, by, rows)
    for panel, (title, factor) in zip(axes, factors.items(), strict=True):
        for code, x, quantiles in zip(
            codes,
            stimulus,
            np.quantile(100 * (factor - 1), canvas.BAND, axis=0).swapaxes(0, 1),
            strict=True,
        ):
            canvas.band(panel, x, quantiles, canvas.colour(code))
        panel.axhline(0, color=canvas.GREY, linewidth=0.8)
        panel.set_ylabel("bias (%)")
        panel.set_title(title, fontsize=10)
    axes[-1].set_xlabel(canvas.axis_name(study, "stimulus"))
    canvas.legend(axes[0], names)
    return figure


def _belief_and_motor(model: Model, values: Any, log_stimulus: Any) -> tuple[Any, Any]:
    """The belief's typical stimulus, and the mean response over the action."""
    x = model.mean_x(values, log_stimulus)
    if isinstance(model.problem, MixtureProblem):
        x += model.problem.reduce(x, perceive(values).belief_sd, values)[1]
    shift, sd = model.motor_moments(values, x)
    return jnp.exp(x), jnp.exp(shift + sd**2 / 2)


def _curves(
    fit: Fit,
    names: list[str],
    x: np.ndarray,
    curves: Any,
    subject: Any,
    ax: Any,
    by: str | None,
    xlabel: str,
    ylabel: str,
) -> Figure:
    study, posterior = fit.study, fit.posterior.thinned(_DRAWS)
    factors = list(
        dict.fromkeys(f for n in names if n in study.formulas for f in study.formulas[n].factors)
    )
    factors = study.design.factors if study.cost.parts.empirical else factors
    rows, values = subject_values(posterior, factors)
    codes, labels = (
        canvas.groups(study, by, rows)
        if by
        else (level_codes(factors, rows), canvas.level_names(factors))
    )
    own = np.quantile(curves(values), canvas.BAND, axis=0).swapaxes(0, 1)
    shown = [None] if subject is None else canvas.chosen(subject, fit.trials.subjects, "subject")
    figure, axes = canvas.panels(len(shown), ax, (4.2, 3))
    true = _true_values(study, rows)
    for panel, name in zip(axes, shown, strict=True):
        for index in np.flatnonzero(rows["subject"] == name):
            canvas.band(panel, x, own[index], canvas.colour(codes[index]))
            if true:
                panel.plot(x, curves(true)[index], "--", color="black", linewidth=1)
        panel.set(xlabel=xlabel, ylabel=ylabel, title="" if name is None else canvas.text(name))
    if subject is None:
        for code, quantiles in zip(codes, own, strict=True):
            axes[0].plot(x, quantiles[1], color=canvas.colour(code), linewidth=0.5, alpha=0.5)
        typical = typical_rows(study)
        levels, first = np.unique(level_codes(factors, typical), return_index=True)
        bands = np.quantile(
            curves(study.design.values(posterior.population_values_t(typical.iloc[first])[0])),
            canvas.BAND,
            axis=0,
        )
        for code in levels:
            canvas.band(axes[0], x, bands[:, code], canvas.GREY if by else canvas.colour(code))
            if true:
                middle = {
                    n: np.median(v[level_codes(factors, rows) == code]) for n, v in true.items()
                }
                axes[0].plot(
                    x,
                    curves({n: np.array(v) for n, v in middle.items()}),
                    "--",
                    color="black",
                    linewidth=1,
                )
    canvas.legend(axes[0], labels)
    return figure


def _true_values(study: Study, rows: Any) -> dict[str, Any]:
    true = {name: canvas.truth(rows, name) for name in study.cost.parameters}
    return (
        true
        if not study.cost.parts.empirical and all(value is not None for value in true.values())
        else {}
    )
