"""Leave-one-out cross-validation by Pareto-smoothed importance sampling."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayesactor.inference.coefficients import Draws
from bayesactor.inference.diagnostics import MAX_PARETO_K
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.sampling import sample
from bayesactor.inference.target import Target
from bayesactor.jobs.progress import silent

_DRAWS = 1000
_REFIT_DRAWS = 300  # in each chain; a few means need far fewer than every value's quantiles
_MILD = 0.1  # sd of a trial's log density, below which its weights have no tail to smooth
_NEGLIGIBLE = 1.0  # what leaving out all doubtful trials together may cost without a refit


def leave_one_out(posterior: Posterior, refit: bool = True) -> pd.DataFrame:
    """Trials whose weights are unreliable are left out of a real refit, if they matter."""
    from arviz_stats.base import array_stats

    target, used = posterior.target, posterior.study.trials.used
    densities = _densities(target, posterior.draws.thinned(_DRAWS))
    elpd, fitted = -_log_mean(-densities), _log_mean(densities)
    pareto_k = np.full(len(elpd), np.nan)
    uneven = np.flatnonzero(densities.std(axis=0) > _MILD)
    if uneven.size:
        own = densities[:, uneven].T.astype(float)
        weights, pareto_k[uneven] = array_stats.psislw(own)
        elpd[uneven] = logsumexp(weights + own, axis=1) - logsumexp(weights, axis=1)
    of_trial = target.points.of_trial
    doubtful = pareto_k[of_trial] > MAX_PARETO_K
    result = used[["subject", "stimulus", "response"]].assign(
        elpd=elpd[of_trial], pareto_k=pareto_k[of_trial], refitted=False
    )
    # A cell keeps its trials unless one is left over, so that the design stays as it is.
    cell = posterior.study.design.cell_of_trial
    doubtful &= np.bincount(cell, ~doubtful)[cell] > 0
    if refit and (fitted - elpd)[of_trial][doubtful].sum() > _NEGLIGIBLE:
        result.loc[doubtful, "elpd"] = held_out(posterior, doubtful)
        result["refitted"] = doubtful
    return result.assign(elpd=result["elpd"] + target.points.log_jacobian[of_trial])


def held_out(posterior: Posterior, rows: np.ndarray) -> np.ndarray:
    """These trials' log predictive densities of log r, from a fit without any of them."""
    study, target = posterior.study, posterior.target
    brief = replace(study.settings, max_draws=min(study.settings.max_draws, _REFIT_DRAWS))
    rest = study.on_rows(study.trials.used[~rows], brief)
    draws = sample(rest, silent).draws.thinned(_DRAWS)
    return _log_mean(_densities(target, draws)[:, target.points.of_trial[rows]])


def _densities(target: Target, draws: Draws) -> np.ndarray:
    parts = (draws.take(np.s_[at : at + 100]) for at in range(0, len(draws.b), 100))
    return np.concatenate([target.log_densities(target.cell_map.t(p.b, p.effects)) for p in parts])


def _log_mean(logs: np.ndarray) -> np.ndarray:
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).mean(axis=0, dtype=float))
