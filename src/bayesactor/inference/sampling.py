"""Choosing a sampler for a study, and fitting subjects one by one."""

import time
from dataclasses import replace

import numpy as np

from bayesactor.inference.accuracy import TOLERANCE, ExactCheck, by_speed, ladder
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.converging import by_chains
from bayesactor.inference.diagnostics import Convergence
from bayesactor.inference.drawn import Sample
from bayesactor.inference.quantities import quantities
from bayesactor.inference.reweighting import reweighted
from bayesactor.inference.samplers.chains import CHAINS
from bayesactor.inference.samplers.importance import ImportanceSampler
from bayesactor.inference.samplers.pilot import find_pilot, unvisited_modes
from bayesactor.inference.study import Study
from bayesactor.inference.target import Target
from bayesactor.jobs.cluster import Spread, on_threads
from bayesactor.jobs.progress import Progress, silent

_FEW_TRIALS = 600
_WALKERS = 5  # for each effective draw that is asked for
_IMPORTANCE_COEFFICIENTS = 16  # with more, importance sampling is not worth trying


def sample(
    study: Study, progress: Progress, spread: Spread = on_threads, plenty: bool = False
) -> Sample:
    """With `plenty`, a lone subject gets six times the draws, where they are cheap."""
    progress("Searching for modes", 0)
    rng = np.random.default_rng(study.settings.seed)
    if study.pooled:
        return by_chains(study, Target.of(study, ladder(study)[0]), rng, progress, None)
    if len(study.trials.subjects) == 1:
        return _one_subject(study, rng, progress, plenty)
    rows, done = dict(list(study.trials.used.groupby("subject"))), {}
    alone = [study.on_rows(rows[subject]) for subject in study.trials.subjects]

    def keep(index: int, result: Sample) -> None:
        done[index] = result
        progress("Fitting each subject", len(done) / len(alone))

    spread(_one_of_many, list(zip(alone, rng.spawn(len(alone)), strict=True)), keep)
    return _side_by_side(study, [done[index] for index in range(len(alone))])


def _one_of_many(task: tuple[Study, np.random.Generator]) -> Sample:
    return _one_subject(*task, silent, plenty=False)


def _one_subject(
    study: Study, rng: np.random.Generator, progress: Progress, plenty: bool
) -> Sample:
    target, count = Target.of(study, ladder(study)[0]), 3 * study.settings.ess // 2
    cheap = plenty and not target.model.searches and len(target.points.cell) <= _FEW_TRIALS
    small = target.hierarchy.own_variance.size <= _IMPORTANCE_COEFFICIENTS
    weighted = small and study.settings.sampler == "auto"
    result = (
        _by_importance(study, target, rng, progress, count * (6 if cheap else 1))
        if weighted
        else None
    )
    return result or by_chains(study, target, rng, progress, count)


def _side_by_side(study: Study, samples: list[Sample]) -> Sample:
    first, finished = samples[0], time.perf_counter()
    draws = first.draws._replace(b=np.concatenate([one.draws.b for one in samples], axis=2))
    models = ladder(study)
    finest = by_speed([models[rung] for rung in sorted(one.rung for one in samples)])[-1]
    # The summary goes through the quantities, and within each through the subjects.
    quantity = [i for one in samples for i, q in enumerate(one.quantities) for _ in q.codes]
    measures = np.concatenate([one.convergence for one in samples], axis=1)
    checks = {
        "sampler": " and ".join(sorted({one.checks["sampler"] for one in samples})),
        "likelihood_error": float(np.max([one.checks["likelihood_error"] for one in samples])),
        "unvisited_modes": [name for one in samples for name in one.checks["unvisited_modes"]],
    }
    if tails := [one.checks["pareto_k"] for one in samples if "pareto_k" in one.checks]:
        checks["pareto_k"] = max(tails)
    return Sample(
        draws,
        max((one.diverging for one in samples), key=np.mean),  # the worst subject's
        models.index(finest),
        quantities(study, finest, draws),
        Convergence(*measures[:, np.argsort(quantity, kind="stable")]),
        checks,
        finished,
    )


def _by_importance(
    study: Study,
    target: Target,
    rng: np.random.Generator,
    progress: Progress,
    count: int,
    spare: int = 1,
) -> Sample | None:
    """Each chain keeps `count` draws, and is worth `spare` times as many."""
    pilot = find_pilot(target)
    sampler = ImportanceSampler(target, pilot, rng)
    progress("Sampling", 0)
    weighted = sampler.run(spare * CHAINS * count, spare * _WALKERS * study.settings.ess, rng)
    if not weighted:
        return None
    b = weighted.resampled(CHAINS, count, rng)[:, :, None]
    draws, finished = Draws(b, b[..., 0, :0], b[..., 0, :0]), time.perf_counter()
    check, model = ExactCheck(study, target, draws), target.model
    error, effective = check.error(model), weighted.effective
    if not error <= TOLERANCE and model != check.models[-1]:
        if not (better := reweighted(study, check, draws, rng)):
            # A finer fast model is worth a new run, if only as a better start for a slow one.
            fast = check.best_fast(model, check.agrees)
            finer = replace(target, model=check.better_than(model) if fast == model else fast)
            return _by_importance(study, finer, rng, progress, count)
        draws, model, share, error = better
        effective, finished = share * effective, time.perf_counter()
    found = quantities(study, model, draws)
    convergence = Convergence.of(found).of_weighted(np.array(effective))
    if unvisited_modes(target, pilot, draws).any():
        return None
    if convergence.shortfall(study.settings.ess) > 1:
        again = replace(target, model=target.model if model.slow else model)
        return _by_importance(study, again, rng, progress, count, 3) if spare == 1 else None
    checks = {
        "sampler": "importance",
        "pareto_k": weighted.pareto_k,
        "likelihood_error": error,
        "unvisited_modes": [],
    }
    return Sample(
        draws,
        np.zeros(b.shape[:2], bool),
        ladder(study).index(model),
        found,
        convergence,
        checks,
        finished,
    )
