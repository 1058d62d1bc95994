"""Whether the model describes the data (docs/results.md, "Does the model describe the data?")."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy.special import bdtrc

from bayesactor.analysis.prediction import simulate_rows
from bayesactor.inference.posterior import Posterior
from bayesactor.trials.table import Trials

_DRAWS = 200
# Limits on z. With eight tests each, they flag about 3% of sound subjects and 1% of sound studies.
_SUBJECT_LIMIT, _STUDY_LIMIT = 2.9, 3.3
_FLAGGED = 0.03
# what the test finds: (the order of the polynomial in the PIT, what it is correlated with)
_TESTS = {
    "the responses bend with the stimulus": (1, "bend"),
    "the spread changes with the stimulus": (2, "log_stimulus"),
    "the responses follow the previous stimulus": (1, "log_previous"),
    "the spread follows the previous stimulus": (2, "log_previous"),
    "the responses drift over the trials": (1, "order"),
    "the spread drifts over the trials": (2, "order"),
    "the responses are skewed otherwise than predicted": (3, ""),
    "the tails or the modes of the responses differ": (4, ""),
}


@dataclass(frozen=True, eq=False)
class Checks:
    """`trials` has each trial's leave-one-out PIT: the predicted chance of a smaller response."""

    trials: pd.DataFrame

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Neyman's smooth tests; standard normal for each subject if the model holds."""
        trials = self.trials
        shapes = legvander(2 * trials["pit"].to_numpy() - 1, 4) * np.sqrt(2 * np.arange(5) + 1)
        scores = {}
        for finding, (order, against) in _TESTS.items():
            weight = pd.Series(1.0, trials.index)
            if against:
                weight = (
                    trials[against] - trials.groupby("cell")[against].transform("mean")
                ).fillna(0)
            sums = (
                pd.DataFrame({"score": weight * shapes[:, order], "size": weight**2})
                .groupby(trials["subject"])
                .sum()
            )
            scores[finding] = sums["score"] / np.sqrt(sums["size"].where(sums["size"] > 1e-9))
        return pd.DataFrame(scores)

    def coverage(self, level: float) -> float:
        return float((abs(self.trials["pit"] - 0.5) < level / 2).mean())

    def record(self) -> dict[str, Any]:
        failed = self.scores.abs() > _SUBJECT_LIMIT
        misfits = {
            str(name): row.index[row].tolist() for name, row in failed.iterrows() if row.any()
        }
        overall = self.scores.sum() / np.sqrt(self.scores.count().clip(1))
        common = overall.index[overall.abs() > _STUDY_LIMIT].tolist()
        too_many = misfits and bdtrc(len(misfits) - 1, len(failed), _FLAGGED) < 0.01 + _FLAGGED * (
            len(failed) == 1
        )
        return {
            "describes_data": not (common or too_many),
            "misfit": common,
            "misfit_subjects": misfits,
            "coverage_50": self.coverage(0.5),
            "coverage_95": self.coverage(0.95),
        }


def model_checks(posterior: Posterior) -> Checks:
    study, target, few = posterior.study, posterior.target, posterior.thinned(_DRAWS)
    used, rng, draws = (
        study.trials.used,
        np.random.default_rng(study.settings.seed),
        few.draws.flat(),
    )
    simulated, response = (
        simulate_rows(few, used, rng, features=study.features),
        used["response"].to_numpy(),
    )
    densities = target.log_densities(target.cell_map.t(draws.b, draws.effects))[
        :, target.points.of_trial
    ]
    weights = np.exp(densities.min(axis=0) - densities)  # truncated importance weights
    weights = np.minimum(weights, np.sqrt(len(weights)) * weights.mean(axis=0))
    weights = (weights + 1e-12) * ((simulated > 0) | (study.settings.zeros == "gave-up")) + 1e-30
    low, high = (edge * (response > 0) for edge in study.grid.edges(response))
    below, up_to = (
        (weights * side).sum(axis=0) / weights.sum(axis=0)
        for side in (simulated < low, simulated <= high)
    )
    pit = (len(weights) * below + rng.random(len(used)) * (1 + len(weights) * (up_to - below))) / (
        len(weights) + 1
    )
    logs, cell = np.log(used["stimulus"]), pd.Series(_levels(posterior), used.index)
    bend = (logs - logs.groupby(cell).transform("mean")) ** 2
    table = pd.DataFrame(
        {"subject": used["subject"], "cell": cell, "pit": pit, "log_stimulus": logs, "bend": bend}
    )
    return Checks(table.join(trial_order(study.trials)))


def trial_order(trials: Trials) -> pd.DataFrame:
    """Each row's place in its subject's sequence, and the log stimulus before it."""
    table = trials.in_order
    logs = trials.log_stimuli.reindex(table.index).groupby(table["subject"])
    return pd.DataFrame({"order": logs.cumcount() + 1.0, "log_previous": logs.shift()})


def _levels(posterior: Posterior) -> np.ndarray:
    design, used = posterior.study.design, posterior.study.trials.used
    keys = [design.subject_codes(used), *(factor.codes(used) for factor in design.factors)]
    return used.groupby(keys).ngroup().to_numpy()
