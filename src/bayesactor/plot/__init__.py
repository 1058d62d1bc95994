"""Every figure of the report, as a function that returns a Matplotlib figure.

`ax=` draws into your own axes: one, or one for each panel. `by=` names the column whose levels
get their own colours; by default the factors that the fit varies by.
"""

from bayesactor.plot.beliefs import bias_sources, cost_curves, prior_beliefs
from bayesactor.plot.checks import pit, residuals
from bayesactor.plot.draws import joint, pairs, ranks
from bayesactor.plot.estimates import contrasts, prior_posterior, reliance, subjects, tasks
from bayesactor.plot.responses import predictive, prior_predictive
from bayesactor.plot.studies import comparison, recovery, solvability

__all__ = [
    "bias_sources",
    "comparison",
    "contrasts",
    "cost_curves",
    "joint",
    "pairs",
    "pit",
    "predictive",
    "prior_beliefs",
    "prior_posterior",
    "prior_predictive",
    "ranks",
    "recovery",
    "reliance",
    "residuals",
    "solvability",
    "subjects",
    "tasks",
]
