"""Whether draws can be trusted: convergence, by ArviZ's measures, and the verdict."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesactor.inference.quantities import Quantity
from bayesactor.jobs.threads import in_parallel

MAX_RHAT = 1.01
MAX_DIVERGENT = 0.001
MAX_PARETO_K = 0.7
_VALUES_AT_A_TIME = 500_000


class Convergence(NamedTuple):
    """One entry for each row of the summary."""

    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    r_hat: np.ndarray

    @classmethod
    def of(cls, found: Sequence[Quantity]) -> "Convergence":
        def measures(part: tuple[Quantity, slice]) -> np.ndarray:
            quantity, rows = part
            return _measures(np.moveaxis(quantity.link(quantity.t[..., rows]), -1, 0).copy())

        step = max(1, _VALUES_AT_A_TIME // found[0].t[..., 0].size)
        parts = [(q, np.s_[at : at + step]) for q in found for at in range(0, len(q.codes), step)]
        return cls(*np.hstack(in_parallel(measures, parts)))

    def of_weighted(self, effective: np.ndarray) -> "Convergence":
        """For draws resampled from importance weights, which are worth `effective` draws."""
        bulk, tail = (np.minimum(ess, effective) for ess in self[:2])
        return Convergence(bulk, tail, self.r_hat)

    def shortfall(self, ess: int) -> float:
        """About how many times as many draws are needed; at most 1 if there are enough."""
        by_ess = ess / np.minimum(self.ess_bulk, self.ess_tail).min()
        by_rhat = (self.r_hat.max() - 1) / (MAX_RHAT - 1)
        return float(np.nan_to_num(np.maximum(by_ess, by_rhat), nan=np.inf))


def all_moved(draws: np.ndarray) -> bool:
    """Whether every chain has left where it began for one new place, as for a heavier mode.

    A single chain's excursion does not count: dropping that would hide part of the posterior.
    """
    early, _, _, late = np.array_split(draws, 4, axis=1)
    before, after = early.mean(axis=1), late.mean(axis=1)
    gap = np.maximum(after.min(axis=0) - before.max(axis=0), before.min(axis=0) - after.max(axis=0))
    return bool((gap > late.std(axis=(0, 1))).any())


def _measures(rows: np.ndarray) -> np.ndarray:
    from arviz_stats.base import array_stats

    constant = np.ptp(rows, axis=(1, 2)) == 0  # such as the bias of one who always gives up
    with np.errstate(all="ignore"):
        bulk = array_stats.ess(rows, method="bulk")
        tail = array_stats.ess(rows, method="tail", prob=(0.05, 0.95))
        return np.stack([bulk, tail, np.where(constant, 1, array_stats.rhat(rows))])


def verdict(convergence: Convergence, ess: int, checks: dict[str, Any]) -> dict[str, Any]:
    """The record of diagnostics. `checks` comes from the sampler; NaN fails every test."""
    record = {
        "min_ess": float(convergence.ess_bulk.min()),
        "min_ess_tail": float(convergence.ess_tail.min()),
        "max_rhat": float(convergence.r_hat.max()),
        **checks,
    }
    tests = {
        "the chains disagree (R-hat is {max_rhat:.3f})": record["max_rhat"] <= MAX_RHAT,
        "there are too few effective draws ({min_ess:.0f}; {min_ess_tail:.0f} in the tails)": (
            record["min_ess"] >= ess and record["min_ess_tail"] >= ess
        ),
        "{divergences} draws diverged": record["divergences"] <= MAX_DIVERGENT * record["draws"],
        "the likelihood differs from the exact one (by {likelihood_error:.2g}{whose})": (
            record["likelihood_error"] <= record["likelihood_tolerance"]
        ),
        "a likely mode was never visited for {missed}": not record["unvisited_modes"],
    }
    missed = ", ".join(map(str, record["unvisited_modes"]))
    whose = f" for subject {worst}" if (worst := record.get("least_exact_subject")) else ""
    problems = [
        text.format(**record, missed=missed, whose=whose)
        for text, passed in tests.items()
        if not passed
    ]
    return {"trustworthy": not problems, "problems": problems, **record}
