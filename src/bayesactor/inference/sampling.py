"""Running a sampler until its draws can be trusted, or its budget is spent."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from bayesactor.inference.accuracy import TOLERANCE, ExactCheck, ladder
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.diagnostics import MAX_DIVERGENT, Convergence
from bayesactor.inference.quantities import Quantity, quantities
from bayesactor.inference.samplers.chains import CHAINS, Chains
from bayesactor.inference.samplers.coreset import coreset_errors
from bayesactor.inference.samplers.importance import ImportanceSampler
from bayesactor.inference.samplers.pilot import Pilot, find_pilot, pilot_at, unvisited_modes
from bayesactor.inference.study import Study
from bayesactor.inference.target import Target
from bayesactor.jobs.cluster import Spread, on_threads
from bayesactor.jobs.progress import Progress, silent
from bayesactor.jobs.threads import in_parallel

_FIRST_DRAWS = 200  # in each chain
_CORESET_TOLERANCE = 0.1  # as for the exact check
_FEW_TRIALS = 600
_IMPORTANCE_COEFFICIENTS = 16  # with more, importance sampling is not worth trying


@dataclass(frozen=True, eq=False)
class Sample:
    draws: Draws
    diverging: np.ndarray
    rung: int  # of the ladder of models
    quantities: list[Quantity]
    convergence: Convergence
    checks: dict[str, Any]
    finished: float  # the clock at the last draw

    @property
    def record(self) -> dict[str, Any]:
        """The evidence for the verdict."""
        counts = {"divergences": int(self.diverging.sum()), "draws": self.diverging.size}
        return counts | {"likelihood_tolerance": TOLERANCE} | self.checks


def sample(
    study: Study, progress: Progress, spread: Spread = on_threads, plenty: bool = False
) -> Sample:
    """With `plenty`, a lone subject gets six times the draws, where they are cheap."""
    progress("Searching for modes", 0)
    rng = np.random.default_rng(study.settings.seed)
    if study.pooled:
        return _by_chains(study, Target.of(study, ladder(study)[0]), rng, progress, None)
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
    return result or _by_chains(study, target, rng, progress, count)


def _side_by_side(study: Study, samples: list[Sample]) -> Sample:
    first, finished = samples[0], time.perf_counter()
    draws = first.draws._replace(b=np.concatenate([one.draws.b for one in samples], axis=2))
    rung = max(one.rung for one in samples)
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
        rung,
        quantities(study, ladder(study)[rung], draws),
        Convergence(*measures[:, np.argsort(quantity, kind="stable")]),
        checks,
        finished,
    )


def _by_importance(
    study: Study, target: Target, rng: np.random.Generator, progress: Progress, count: int
) -> Sample | None:
    pilot = find_pilot(target)
    sampler = ImportanceSampler(target, pilot, rng)
    progress("Sampling", 0)
    runs = [
        run for run in in_parallel(lambda own: sampler.run(count, own), rng.spawn(CHAINS)) if run
    ]
    if len(runs) < CHAINS:
        return None
    b = np.stack([run.resampled(count, rng) for run in runs])[:, :, None]
    draws, finished = Draws(b, b[..., 0, :0], b[..., 0, :0]), time.perf_counter()
    check = ExactCheck(study, target, draws)
    if not (error := check.error(target.model)) <= TOLERANCE and target.model != check.models[-1]:
        better = replace(target, model=check.better_than(target.model))
        return _by_importance(study, better, rng, progress, count)
    found = quantities(study, target.model, draws)
    convergence = Convergence.of(found).of_weighted(np.array(sum(run.effective for run in runs)))
    unvisited = unvisited_modes(target, pilot, draws).any()
    if unvisited or convergence.shortfall(study.settings.ess) > 1:
        return None
    checks = {
        "sampler": "importance",
        "pareto_k": max(run.pareto_k for run in runs),
        "likelihood_error": error,
        "unvisited_modes": [],
    }
    return Sample(
        draws,
        np.zeros(b.shape[:2], bool),
        check.models.index(target.model),
        found,
        convergence,
        checks,
        finished,
    )


def _by_chains(
    study: Study, target: Target, rng: np.random.Generator, progress: Progress, kept: int | None
) -> Sample:
    """Each chain is thinned to `kept` draws, if that is given."""
    settings = study.settings
    chains = Chains(target, find_pilot(target), settings.sampler, rng, progress)
    idle_core = ThreadPoolExecutor(1)  # the chains' program is traced on one core only
    idle_core.submit(_prepare_checks, study, target, chains.pilot)
    chains.warm_up()
    idle_core.shutdown()
    _mend_likelihood(study, chains, spare=0.75)
    chains.discard()
    count, budget, fresh_starts = kept or _FIRST_DRAWS, settings.max_draws, 1
    while True:
        chains.extend(min(count, budget))
        budget, finished = budget - count, time.perf_counter()
        draws, diverging = chains.draws, chains.history.diverging
        if kept:
            draws = draws.take(np.s_[:, np.linspace(0, diverging.shape[1] - 1, kept).astype(int)])
        progress("Checking", 1)
        found = quantities(study, chains.target.model, draws)
        convergence, have = Convergence.of(found), diverging.shape[1]
        shortfall, may_restart = convergence.shortfall(settings.ess), budget > have
        count = int(have * np.clip(1.1 * shortfall - 1, 0.25, 1.5))
        if may_restart and diverging.sum() > MAX_DIVERGENT * diverging.size * np.clip(
            shortfall, 1, 3
        ):
            chains.acceptance = 1 - (1 - chains.acceptance) / 2.5
            chains.retune()
        elif may_restart and fresh_starts and (shortfall - 1) * have > budget / 2:
            fresh_starts -= 1
            chains.start_over()
        elif shortfall > 1 and budget > 0:
            chains.learn_proposals()
            continue
        else:
            model = chains.target.model
            error = _mend_likelihood(study, chains, spare=1 if may_restart else np.inf)
            if error <= TOLERANCE or not may_restart:
                break
        chains.discard()
        count = have
    unvisited = _unvisited(chains, draws)
    checks = {
        "sampler": "nuts" if settings.sampler == "nuts" else "hmc",
        "gradients_per_draw": float(chains.history.steps.mean()),
        "likelihood_error": error,
        "unvisited_modes": [study.design.subjects[index] for index in unvisited],
    }
    return Sample(
        draws, diverging, ladder(study).index(model), found, convergence, checks, finished
    )


def _unvisited(chains: Chains, draws: Draws) -> np.ndarray:
    """The subjects with a heavy mode that no chain has been to."""
    missed = unvisited_modes(chains.target, chains.pilot, draws)
    if missed.any() and draws.effects.size:  # the modes were weighed under an early population
        settled = pilot_at(chains.target, draws.mean(), search=True)
        missed = unvisited_modes(chains.target, settled, draws)
    return np.flatnonzero(missed)


def _prepare_checks(study: Study, target: Target, pilot: Pilot) -> None:
    """Compile and import what the checks will need."""
    draw = Draws(pilot.main.b, pilot.effects, pilot.log_spreads).take(np.s_[None, None])
    quantities(study, target.model, draw)
    ExactCheck(study, target, draw.take(np.s_[:, [0, 0]])).error(target.model)
    import_module("arviz_stats.base")


def _mend_likelihood(study: Study, chains: Chains, spare: float) -> float:
    """The likelihood's error at the draws. Above `spare` tolerances, it is improved."""
    target, draws = chains.target, chains.draws
    check = ExactCheck(study, target, draws)
    if check.error(target.model) > 0.7 * TOLERANCE:  # look closer before paying for a finer model
        check = ExactCheck(study, target, draws, effort=4)
    of_model = check.error(target.model)
    of_coreset = coreset_errors(target, chains.coreset, draws.thinned(100)).std(axis=0).max()
    error = float(np.hypot(of_model, of_coreset))
    if error <= spare * TOLERANCE:
        return error
    if of_coreset > _CORESET_TOLERANCE:
        chains.refit_coreset(chains.coreset_size)
        unseen = draws.take(np.s_[:, 1:-1]).thinned(97)
        if (
            coreset_errors(target, chains.coreset, unseen).std(axis=0).max()
            > _CORESET_TOLERANCE / 2
        ):
            chains.coreset_size *= 2
    if not of_model <= 0.75 * TOLERANCE:
        chains.use_model(check.better_than(target.model))
    chains.retune()
    return error
