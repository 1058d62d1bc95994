"""Running the Markov chains until their draws can be trusted, or their budget is spent."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from bayesactor.inference.accuracy import TOLERANCE, ExactCheck, ladder
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.diagnostics import MAX_DIVERGENT, all_moved
from bayesactor.inference.drawn import Sample
from bayesactor.inference.judging import Judged, Likelihood
from bayesactor.inference.quantities import quantities
from bayesactor.inference.samplers.chains import MOST_KEPT, Chains
from bayesactor.inference.samplers.pilot import Pilot, find_pilot, pilot_at, unvisited_modes
from bayesactor.inference.samplers.schedule import retune, sample, span, start_over, warm_up
from bayesactor.inference.samplers.scouts import Rival, heaviest_population, reunited
from bayesactor.inference.study import Study
from bayesactor.inference.target import Target
from bayesactor.jobs.progress import Progress

_FIRST_DRAWS = 200  # in each chain
_LUCK = 0.7  # a later shortfall is partly bad luck; runs need about this power of it
_LONG_RUN = 1000  # draws, beside which a check costs little
_MANY_DRAWS = 2000  # if a run lacks more, warming up again pays
_FAIR_TRY = 8  # a run that has used one part in so many of its budget may be found hopeless


def by_chains(
    study: Study, target: Target, rng: np.random.Generator, progress: Progress, kept: int | None
) -> Sample:
    """Each chain is thinned to `kept` draws, if that is given."""
    run = _Run(study, *_warmed_up(study, target, rng, progress), study.settings.max_draws)
    judged, chains = run.finish(kept), run.chains
    unvisited = [study.design.subjects[index] for index in _unvisited(chains, judged.draws)]
    rivalled = bool(run.rival and not run.rival.reached(chains.settled.population))
    checks = {
        "sampler": "nuts" if study.settings.sampler == "nuts" else "hmc",
        "gradients_per_draw": float(chains.history.steps.mean()),
        "likelihood_error": judged.error,
        "least_exact_subject": judged.least_exact,
        "unvisited_modes": ["the whole population"] * rivalled + unvisited,
    }
    found = ladder(study).index(judged.model), judged.quantities, judged.convergence
    return Sample(judged.draws, chains.settled.diverging, *found, checks, judged.finished)


@dataclass
class _Run:
    study: Study
    chains: Chains
    rival: Rival | None
    budget: int  # draws that each chain has left
    restarted: bool = False

    def finish(self, kept: int | None) -> Judged:
        self._span()
        study, count, checked = self.study, kept or _FIRST_DRAWS, None
        while True:
            sample(self.chains, min(count, self.budget))
            self.chains.progress("Checking", 1)
            self.budget -= count
            count = have = self.chains.history.b.shape[1]
            draws = self.chains.spaced(kept or max(MOST_KEPT, 2 * study.settings.ess))
            judged = Judged.of(study, draws, self.chains.target.model)
            # If reweighting left too few draws, its check holds for the few more that follow.
            likelihood, checked = checked or Likelihood(study, self.chains), None
            if self.budget > have and self._began_again(judged, likelihood, have):
                self.chains.discard()
                continue
            if judged.shortfall <= 1 or self.budget <= 0:
                judged = likelihood.corrected(judged)
                if self.budget > have and not (judged.exact or likelihood.out_of_reach):
                    likelihood.mend(slow_too=True)
                    self.chains.discard()
                    continue
                checked = likelihood if judged.exact and judged.shortfall < 1.5 else None
            if judged.shortfall <= 1 or self.budget <= 0:
                return judged
            factor = 1.1 * judged.shortfall ** (_LUCK if have > _FIRST_DRAWS else 1)
            count = int(have * np.clip(factor - 1, 0.25, 1.5 if have < _LONG_RUN else 0.4))
            del draws, judged, likelihood  # for a large study, hundreds of megabytes

    def _began_again(self, judged: Judged, likelihood: Likelihood, have: int) -> bool:
        """Where that serves better than more draws. If neither can serve, the budget is spent."""
        chains, most = self.chains, self.study.settings.max_draws
        lacking = (judged.shortfall - 1) * have
        far = lacking > min(_MANY_DRAWS, self.budget / 4)
        if far and likelihood.out_of_reach:
            self.budget = 0
        elif far and likelihood.outgrown:
            likelihood.mend(slow_too=False)
            self.restarted = bool(self.rival)
        elif chains.settled.diverging.mean() > MAX_DIVERGENT * np.clip(judged.shortfall, 1, 3):
            chains.acceptance = 1 - (1 - chains.acceptance) / 2.5
            retune(chains)
        elif far and not self.restarted:
            return self._restart()
        elif far and not self.rival and all_moved(judged.draws.b):
            start_over(chains)
        elif self.restarted and have * _FAIR_TRY > most and lacking > 2 * most:
            self.budget = 0
        else:
            return False
        return self.budget > 0

    def _span(self) -> None:
        """A rival mode gets a bridge. New coordinates might no longer suit both."""
        if self.rival:
            span(self.chains, self.rival.bridge)
            self.restarted = True

    def _restart(self) -> bool:
        self.restarted = True
        if found := reunited(self.chains):
            self.chains, self.rival = found[0], found[1] or self.rival
            self._span()
        elif self.chains.proposals.rich:  # as after a change of model
            return False
        else:
            start_over(self.chains)
        return True


def _warmed_up(
    study: Study, target: Target, rng: np.random.Generator, progress: Progress
) -> tuple[Chains, Rival | None]:
    chains = Chains(target, find_pilot(target), study.settings.sampler, rng, progress)
    idle_core = ThreadPoolExecutor(1)  # the chains' program is traced on one core only
    idle_core.submit(_prepare_checks, study, target, chains.pilot)
    warm_up(chains)
    idle_core.shutdown()
    chains, rival = heaviest_population(chains)
    likelihood = Likelihood(study, chains)
    if not (likelihood.error <= 0.75 * TOLERANCE or likelihood.out_of_reach):
        likelihood.mend(slow_too=False)
    chains.discard()
    return chains, rival


def _prepare_checks(study: Study, target: Target, pilot: Pilot) -> None:
    """Compile and import what the checks will need."""
    draw = Draws(pilot.main.b, pilot.effects, pilot.log_spreads).take(np.s_[None, None])
    quantities(study, target.model, draw)
    ExactCheck(study, target, draw.take(np.s_[:, [0, 0]])).error(target.model)
    import_module("arviz_stats.base")


def _unvisited(chains: Chains, draws: Draws) -> np.ndarray:
    """The subjects with a heavy mode that no chain has been to."""
    missed = unvisited_modes(chains.target, chains.pilot, draws)
    if missed.any() and draws.effects.size:  # the modes were weighed under an early population
        settled = pilot_at(chains.target, draws.mean(), search=True)
        missed = unvisited_modes(chains.target, settled, draws)
    return np.flatnonzero(missed)
