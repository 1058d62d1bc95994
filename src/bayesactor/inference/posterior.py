"""A study with its draws: what every analysis starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesactor.actor.model import Model
from bayesactor.inference.accuracy import ladder
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.study import Study
from bayesactor.inference.target import Target


@dataclass(frozen=True, eq=False)
class Posterior:
    study: Study
    draws: Draws
    rung: int = 0

    @classmethod
    def prior(cls, study: Study, count: int) -> "Posterior":
        """Draws from the prior, as one chain."""
        rng = np.random.default_rng(study.settings.seed)
        return cls(study, study.design.prior_draws(count, rng).take(None))

    @cached_property
    def model(self) -> Model:
        models = ladder(self.study)
        return models[min(self.rung, len(models) - 1)]

    @cached_property
    def target(self) -> Target:
        return Target.of(self.study, self.model)

    def thinned(self, count: int) -> "Posterior":
        return Posterior(self.study, self.draws.thinned(count).take(None), self.rung)

    def population_t(self, name: str, rows: pd.DataFrame) -> np.ndarray:
        """The typical subject's t in each row, as (chain, draw, row)."""
        design = self.study.design
        if design.pooled:
            return design.population_t(name, rows, self.draws.effects)
        return self._average_effects[name] @ design.blocks[name].formula.matrix(rows).T

    def population_values_t(self, rows: pd.DataFrame) -> np.ndarray:
        """The same for all parameters, along a last axis."""
        design = self.study.design
        t = np.tile(design.context_t(rows), (*self.draws.b.shape[:2], 1, 1))
        t[..., design.free] = np.stack(
            [self.population_t(name, rows) for name in design.blocks], -1
        )
        return t

    @cached_property
    def _average_effects(self) -> dict[str, np.ndarray]:
        """Without pooling: each formula regressed on the subjects, under a Bayesian bootstrap."""
        design, draws, effects = self.study.design, self.draws, {}
        rng, cells = np.random.default_rng(self.study.settings.seed), design.cell_map
        weights = rng.exponential(size=draws.b.shape[:3]) / np.bincount(cells.subject)
        weights = weights[..., cells.subject]
        for name, block in design.blocks.items():
            columns = block.formula.matrix(design.cells)
            t = cells.only(design.names.index(name)).t(draws.b, draws.effects)[..., 0]
            gram = np.tensordot(weights, columns[:, :, None] * columns[:, None], 1)
            effects[name] = np.linalg.solve(gram, ((weights * t) @ columns)[..., None])[..., 0]
        return effects
