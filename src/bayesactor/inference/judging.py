"""How far the chains have converged, and how exact the likelihood is that they follow."""

import time
from typing import NamedTuple

import numpy as np

from bayesactor.actor.model import Model
from bayesactor.inference.accuracy import TOLERANCE, ExactCheck
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.diagnostics import Convergence
from bayesactor.inference.quantities import Quantity, quantities
from bayesactor.inference.reweighting import reweighted
from bayesactor.inference.samplers.chains import Chains
from bayesactor.inference.samplers.coreset import coreset_errors
from bayesactor.inference.samplers.schedule import change_model
from bayesactor.inference.study import Study
from bayesactor.jobs.threads import cached_alone

_CORESET_TOLERANCE = 0.1  # as for the exact check
_WEIGHED_DRAWS = 4  # for each effective one; more would only cost time
_MANY_CELLS = 64
_FAR_OFF = 1.0  # an error of the likelihood that reweighting cannot mend


class Judged(NamedTuple):
    draws: Draws
    model: Model
    quantities: list[Quantity]
    convergence: Convergence
    shortfall: float
    finished: float
    error: float = np.nan  # of the likelihood, once that is checked
    least_exact: str = ""  # the subject, if that error is too large

    @classmethod
    def of(cls, study: Study, draws: Draws, model: Model) -> "Judged":
        finished, found = time.perf_counter(), quantities(study, model, draws)
        convergence = Convergence.of(found)
        shortfall = convergence.shortfall(study.settings.ess)
        return cls(draws, model, found, convergence, shortfall, finished)

    @property
    def exact(self) -> bool:
        return self.error <= TOLERANCE


class Likelihood:
    """The error of the likelihood that the chains follow, at their draws."""

    def __init__(self, study: Study, chains: Chains) -> None:
        self.study, self.chains = study, chains
        self.draws, self.model = chains.draws, chains.target.model

    @cached_alone
    def check(self) -> ExactCheck:
        return ExactCheck.careful(self.study, self.chains.target, self.draws)

    @cached_alone
    def of_coreset(self) -> float:
        return self._coreset_error(self.draws.thinned(100))

    @property
    def error(self) -> float:
        return float(np.hypot(self.check.error(self.model), self.of_coreset))

    @property
    def out_of_reach(self) -> bool:
        """Whether only a slow model could be right, which would take hours for so many cells."""
        few = len(self.chains.target.cell_map.subject) <= _MANY_CELLS
        if few or self.model.slow or self.model.table == "line":
            return False
        finest = [model for model in self.check.models if not model.slow][-1]
        return all(self.check.error(model) > _FAR_OFF for model in (self.model, finest))

    @property
    def outgrown(self) -> bool:
        """Whether the chains have gone where a finer fast model must take over."""
        return self.check.best_fast(self.model, self.check.will_do) != self.model

    def corrected(self, judged: Judged) -> Judged:
        """With this error; or reweighted, if that spares sampling again."""
        if not (self.error <= TOLERANCE or self.model.slow or self.out_of_reach):
            rng, coreset, draws = self.chains.rng, self.chains.coreset, judged.draws
            worth = np.fmax(judged.convergence.ess_bulk.min(), self.study.settings.ess)
            step = max(1, int(len(draws.flat().b) / (_WEIGHED_DRAWS * worth)))
            draws = draws.take(np.s_[:, ::step])
            if better := reweighted(self.study, self.check, draws, rng, coreset):
                mended = Judged.of(self.study, better.draws, better.model)
                return mended._replace(error=better.error)
        worst = self.study.design.subjects[self.check.errors(self.model).argmax()]
        return judged._replace(
            error=self.error, least_exact="" if self.error <= TOLERANCE else str(worst)
        )

    def mend(self, slow_too: bool) -> None:
        chains, model, check = self.chains, self.model, self.check
        model = check.better_than(model) if slow_too else check.best_fast(model, check.will_do)
        if self.of_coreset > _CORESET_TOLERANCE:
            chains.refit_coreset()
            unseen = self.draws.take(np.s_[:, 1:-1]).thinned(97)
            if self._coreset_error(unseen) > _CORESET_TOLERANCE / 2:
                chains.coreset_size *= 2
        elif model == self.model and not slow_too:
            return
        change_model(chains, model)

    def _coreset_error(self, draws: Draws) -> float:
        return float(coreset_errors(self.chains.target, self.chains.coreset, draws).max())
