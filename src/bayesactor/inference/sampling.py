"""Running a sampler until its draws can be trusted, or its budget is spent."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesactor.actor.model import Model
from bayesactor.inference.accuracy import TOLERANCE, ExactCheck, ladder
from bayesactor.inference.design import Draws
from bayesactor.inference.diagnostics import MAX_DIVERGENT, MAX_PARETO_K, Convergence
from bayesactor.inference.quantities import Quantity, quantities
from bayesactor.inference.samplers.chains import CHAINS, Chains
from bayesactor.inference.samplers.coreset import coreset_errors
from bayesactor.inference.samplers.importance import ImportanceSampler
from bayesactor.inference.samplers.pilot import find_pilot, unvisited_modes
from bayesactor.inference.study import Study
from bayesactor.inference.target import Target
from bayesactor.jobs.progress import Progress
from bayesactor.jobs.threads import in_parallel

_FIRST_DRAWS = 200  # in each chain
_SLOW = 0.04  # effective draws per draw, below which the chains are tuned afresh
_CORESET_TOLERANCE = 0.1  # as for the exact check
_IMPORTANCE_COEFFICIENTS = 16  # with more, importance sampling is not worth trying


@dataclass(frozen=True, eq=False)
class Sample:
    draws: Draws
    diverging: np.ndarray
    model: Model
    quantities: list[Quantity]
    convergence: Convergence
    checks: dict[str, Any]
    finished: float  # the clock at the last draw


def sample(study: Study, rng: np.random.Generator, progress: Progress, count: int) -> Sample:
    """A hierarchy, or one subject; a subject gets about `count` draws in each chain."""
    progress("Searching for modes", 0)
    target = Target.of(study, ladder(study)[0])
    alone = not study.pooled and target.hierarchy.own_variance.size <= _IMPORTANCE_COEFFICIENTS
    weighted = alone and study.settings.sampler == "auto"
    result = _by_importance(study, target, rng, progress, count) if weighted else None
    return result or _by_chains(study, target, rng, progress)


def _by_importance(
    study: Study, target: Target, rng: np.random.Generator, progress: Progress, count: int
) -> Sample | None:
    pilot = find_pilot(target)
    sampler = ImportanceSampler(target, pilot)
    progress("Sampling", 0)
    runs = [run for run in in_parallel(lambda own: sampler.run(count, own), rng.spawn(CHAINS)) if run]
    if len(runs) < CHAINS:
        return None
    b = np.stack([run.resampled(count, rng) for run in runs])[:, :, None]
    draws, finished = Draws(b, b[..., 0, :0], b[..., 0, :0]), time.perf_counter()
    check = ExactCheck(study, target, draws)
    if not (error := check.error(target.model)) <= TOLERANCE and target.model != check.models[-1]:
        better = replace(target, model=check.better_than(target.model))
        return _by_importance(study, better, rng, progress, count)
    from arviz_stats.base import array_stats

    pareto_k = max(float(array_stats.psislw(-run.log_weight.clip(-1e30))[1]) for run in runs)
    found = quantities(study, target.model, draws)
    convergence = Convergence.of(found).of_weighted(np.array(sum(run.effective for run in runs)))
    unvisited = unvisited_modes(target, pilot, draws).any()
    if unvisited or not pareto_k < MAX_PARETO_K or convergence.shortfall(study.settings.ess) > 1:
        return None
    checks = {"sampler": "importance", "pareto_k": pareto_k, "likelihood_error": error, "unvisited_modes": []}
    return Sample(draws, np.zeros(b.shape[:2], bool), target.model, found, convergence, checks, finished)


def _by_chains(study: Study, target: Target, rng: np.random.Generator, progress: Progress) -> Sample:
    settings = study.settings
    chains = Chains(target, find_pilot(target), settings.sampler, rng, progress)
    chains.warm_up()
    _mend_likelihood(study, chains, spare=0.75)
    chains.discard()
    count, budget, fresh_starts = _FIRST_DRAWS, settings.max_draws, 1
    while True:
        chains.extend(min(count, budget))
        budget, finished = budget - count, time.perf_counter()
        draws, diverging = chains.draws, chains.history.diverging
        progress("Checking", 1)
        found = quantities(study, chains.target.model, draws)
        convergence, have = Convergence.of(found), diverging.shape[1]
        shortfall, may_restart = convergence.shortfall(settings.ess), budget > have
        count = int(have * np.clip(1.1 * shortfall - 1, 0.25, 1.5))
        if may_restart and diverging.sum() > MAX_DIVERGENT * diverging.size * np.clip(shortfall, 1, 3):
            chains.acceptance = 1 - (1 - chains.acceptance) / 2.5
            chains.retune()
        elif may_restart and fresh_starts and convergence.ess_bulk.min() < _SLOW * diverging.size:
            fresh_starts -= 1
            chains.start_over()
        elif shortfall > 1 and budget > 0:
            continue
        else:
            model = chains.target.model
            error = _mend_likelihood(study, chains, spare=1 if may_restart else np.inf)
            if error <= TOLERANCE or not may_restart:
                break
        chains.discard()
        count = have
    unvisited = np.flatnonzero(unvisited_modes(chains.target, chains.pilot, draws))
    checks = {
        "sampler": "nuts" if settings.sampler == "nuts" else "hmc",
        "gradients_per_draw": float(chains.history.steps.mean()),
        "likelihood_error": error,
        "unvisited_modes": [study.design.subjects[index] for index in unvisited],
    }
    return Sample(draws, diverging, model, found, convergence, checks, finished)


def _mend_likelihood(study: Study, chains: Chains, spare: float) -> float:
    """The likelihood's error at the chains' draws. Above `spare` tolerances, they get a better one."""
    target, draws = chains.target, chains.draws
    check = ExactCheck(study, target, draws)
    of_model = check.error(target.model)
    of_coreset = coreset_errors(target, chains.coreset, draws.thinned(100)).std(axis=0).max()
    error = float(np.hypot(of_model, of_coreset))
    if error <= spare * TOLERANCE:
        return error
    if of_coreset > _CORESET_TOLERANCE:
        chains.refit_coreset(chains.coreset_size)
        unseen = draws.take(np.s_[:, 1:-1]).thinned(97)
        if coreset_errors(target, chains.coreset, unseen).std(axis=0).max() > _CORESET_TOLERANCE / 2:
            chains.coreset_size *= 2
    if not of_model <= 0.6 * TOLERANCE:
        chains.use_model(check.better_than(target.model))
    chains.retune()
    return error
