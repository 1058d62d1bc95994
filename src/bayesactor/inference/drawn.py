"""What a sampler hands back: its draws, and the evidence that they can be trusted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesactor.inference.accuracy import TOLERANCE
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.diagnostics import Convergence
from bayesactor.inference.quantities import Quantity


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
