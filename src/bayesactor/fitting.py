"""The main job: from a study to a fit."""

import time
from typing import TYPE_CHECKING, Any

from bayesactor.inference.request import study_from
from bayesactor.jobs.cluster import Spread, on_threads, workers
from bayesactor.jobs.progress import Progress, notices, progress_bar, silent
from bayesactor.parameters.costs import DEFAULT_COST, Cost

if TYPE_CHECKING:
    from bayesactor.fit_result import Fit
    from bayesactor.inference.study import Study


def fit(
    trials: Any,
    cost: str | Cost = DEFAULT_COST,
    *,
    client: Any = None,
    scheduler: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> "Fit":
    """Fit a Bayesian actor to a table of trials: a path, a DataFrame, or `read_trials`' result.

    The options are those of the command `bayesactor fit` (docs/fitting.md), such as
    `pooling="none"`, `fix={"lapse": 0}`, `vary={"sigma": "condition"}` or `stimulus="target"`.
    """
    return fit_aloud(study_from(trials, cost, options), quiet, client=client, scheduler=scheduler)


def fit_aloud(study: "Study", quiet: bool, **cluster: Any) -> "Fit":
    for notice in study.notices():
        notices.warning(notice)
    with workers(**cluster) as spread, progress_bar(quiet) as progress:
        result = fit_study(study, progress, spread)
    if not result.diagnostics["trustworthy"]:
        notices.warning(
            f"This fit is not trustworthy: {'; '.join(result.diagnostics['problems'])}."
        )
    return result


def fit_study(study: "Study", progress: Progress = silent, spread: Spread = on_threads) -> "Fit":
    started = time.perf_counter()
    from bayesactor.inference.accuracy import ladder
    from bayesactor.inference.diagnostics import verdict
    from bayesactor.inference.sampling import sample
    from bayesactor.training.train import ensure_network

    several = len(study.trials.subjects) > 1
    if study.settings.solver == "neural" or (study.settings.solver == "auto" and several):
        ensure_network(study.cost, progress)
    drawn = sample(study, progress, spread, plenty=True)
    progress("Summarising", 1)
    from bayesactor.analysis.checks import model_checks
    from bayesactor.fit_result import Fit
    from bayesactor.inference.posterior import Posterior
    from bayesactor.inference.storage import build_tree
    from bayesactor.inference.summary import summarise

    table, lost = study.trials.table, study.trials.exclusions
    facts = {
        "seconds": drawn.finished - started,
        "trials_used": len(table) - len(lost),
        "trials_set_aside": len(lost),
        "set_aside_by_subject": {str(k): n for k, n in lost["subject"].value_counts().items()},
        "resolution": str(study.grid),
        "scale": study.scale,
        "solver": ladder(study)[drawn.rung].solver_name,
    }
    diagnostics = verdict(drawn.convergence, study.settings.ess, facts | drawn.record)
    posterior = Posterior(study, drawn.draws, drawn.rung)
    checks = model_checks(posterior) if study.cost.has_actor else None
    diagnostics |= checks.record() if checks else {}
    summary = summarise(study, drawn.quantities, drawn.convergence)
    result = Fit(build_tree(study, drawn, summary, diagnostics), study)
    if checks:
        result.checks = checks
    return result
