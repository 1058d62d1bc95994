"""Checking a fit's fast likelihood against the exact one, and finding one that agrees."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from bayesactor.actor.choice import build_model
from bayesactor.actor.model import CHECK, KINKED, LADDER, SMOOTH_CHECK, Model, Precision
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.study import Study
from bayesactor.inference.target import Target
from bayesactor.trials.grid import Grid

# The sd over draws of the error in a subject's log-likelihood. Correcting for an error of this
# size could move a posterior mean by at most a fifth of its sd.
TOLERANCE = 0.2
_MENDABLE = 0.7  # the same for all subjects together; weights then keep over half the draws' worth
_MANY_TRIALS = 1000  # of one subject, which can notice the error of a network alone
_WILD = 1.5  # motor noise that can by itself make an actor give up, which curves leave out
_HOPELESS = 40  # below a typical draw's log-likelihood; how far below then does not matter
_CHECKED_CELLS = 400  # cells times draws, within the bounds below
_CHECKED_DRAWS = (8, 16)


def model_of(study: Study, solver: str, precision: Precision) -> Model:
    ranges = {name: (prior.low, prior.high) for name, prior in study.priors.items()}
    pieces = 0 if study.grid == Grid() else precision.pieces
    zeros = bool((study.trials.used["response"] == 0).any())
    if zeros and study.cost.parts.replaces("belief", "encoding"):
        precision = replace(
            precision, nodes=0
        )  # only a polyline finds where such an actor gives up
    return replace(
        build_model(study.cost, ranges, solver, replace(precision, pieces=0)),
        pieces=pieces,
        zeros=zeros,
    )


def ladder(study: Study) -> list[Model]:
    """The models that a fit may use, the fastest first. A saved fit holds a place in this list."""
    chosen, cost = study.settings.solver, study.cost
    many = study.trials.used["subject"].value_counts().max() > _MANY_TRIALS
    rungs = [(chosen, precision) for precision in LADDER]
    rungs += [("exact", precision) for precision in (LADDER[3], LADDER[4], LADDER[-1], CHECK)]
    if cost.is_power and not cost.parts.replaced and model_of(study, *rungs[0]).table == "curve":
        rungs += [(chosen, precision) for precision in KINKED]
    rungs = [rung for rung in rungs if rung[1].polished or rung[1] == CHECK or not many]
    return list(dict.fromkeys(model_of(study, *rung) for rung in rungs))


def by_speed(models: list[Model]) -> list[Model]:
    """Among curves, Newton steps cost more than a kink does. The exact model comes last."""

    def slowness(model: Model) -> tuple[bool, ...]:
        polished = model.table == "curve" and not model.searches and model.precision.polished
        return model.searches, model.table == "polyline", polished

    return sorted(models, key=slowness)


def notable(errors: np.ndarray) -> np.ndarray:
    """The subjects whose errors are worth mending; at least the worst."""
    return ~(errors < min(TOLERANCE / 2, errors.max()))


class ExactCheck:
    """The exact log-likelihood at a sample of a fit's draws, of all subjects or `among` some."""

    def __init__(
        self,
        study: Study,
        target: Target,
        draws: Draws,
        among: np.ndarray | None = None,
        effort: int = 1,
    ) -> None:
        count = effort * int(
            np.clip(_CHECKED_CELLS // len(target.cell_map.subject), *_CHECKED_DRAWS)
        )
        self.target, self.draws = target, draws.thinned(count)
        self.models = by_speed(ladder(study))
        if among is not None:
            self.target = Target.of(study.of_subjects(among), target.model)
            self.draws = self.draws._replace(b=self.draws.b[:, among])
        self._evaluated = cache(self._log_likelihoods)
        self._closer: tuple[np.ndarray, ExactCheck] | None = None
        self.smooth = model_of(study, "exact", SMOOTH_CHECK)
        if np.max(self.target.values(self.draws).get("sigma_r", 0)) > _WILD:
            self.smooth = self.models[-1]

    @classmethod
    def careful(cls, study: Study, target: Target, draws: Draws) -> "ExactCheck":
        """Subjects in doubt get more draws, before a fit pays for a finer model."""
        check = cls(study, target, draws)
        if check.error(target.model) > 0.7 * TOLERANCE:
            doubtful = notable(check.errors(target.model))
            check._closer = doubtful, cls(study, target, draws, doubtful, effort=4)
        return check

    def errors(self, model: Model) -> np.ndarray:
        """Of each subject."""
        exact = self._evaluated(self.smooth if model.table == "curve" else self.models[-1])
        floor = np.median(exact, axis=0) - _HOPELESS
        errors = (self._evaluated(model).clip(floor) - exact.clip(floor)).std(axis=0, ddof=1)
        if self._closer:
            errors[self._closer[0]] = self._closer[1].errors(model)
        return errors

    def error(self, model: Model) -> float:
        return float(self.errors(model).max())

    def will_do(self, model: Model) -> bool:
        """Whether its draws can be reweighted, which costs less than sampling a finer one."""
        errors = self.errors(model)
        return bool(np.linalg.norm(errors[notable(errors)]) < _MENDABLE)

    def best_fast(self, model: Model, good: Callable[[Model], bool]) -> Model:
        """The first fast rung that is good, or else is nearly the best."""
        rungs = [model, *(m for m in self.models[self.models.index(model) + 1 :] if not m.slow)]
        if found := next(filter(good, rungs), None):
            return found
        limit = 1.3 * min(map(self.error, rungs))
        return next((rung for rung in rungs if self.error(rung) <= limit), model)

    def agrees(self, model: Model) -> bool:
        """With room to spare."""
        return self.error(model) < 0.75 * TOLERANCE

    def better_than(self, model: Model) -> Model:
        """The first rung that agrees with room to spare; else the first that agrees at all.

        A slow solver is not worth the room, so it is tried only if no fast one agrees.
        """
        rungs = self.models[self.models.index(model) :]
        for searches, share in ((False, 0.75), (False, 0.9), (True, 0.9)):
            for rung in (rung for rung in rungs if rung.searches == searches):
                if self.error(rung) < share * TOLERANCE:
                    return rung
        return self.models[-1]

    def _log_likelihoods(self, model: Model) -> np.ndarray:
        return replace(self.target, model=model).log_likelihoods(self.draws.b, self.draws.effects)
