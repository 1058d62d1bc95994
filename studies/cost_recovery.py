"""Whether comparisons find the true cost, and no false effort: `python studies/cost_recovery.py N`.

Each kind of study is simulated N times; name kinds after N to run only those.
"""

import sys

import numpy as np
import pandas as pd

import bayesactor as ba
from bayesactor.comparison import Comparison
from bayesactor.jobs.threads import in_parallel

DESIGN = {
    "stimuli": np.geomspace(1, 5, 5),
    "repeats": 20,
    "subjects": 20,
    "within": {"condition": ["clear", "dim"]},
}
SHARED = {"sigma_0": 0.4, "sigma_r": 0.1}
TWO_LEVELS = {"sigma[condition=clear]": 0.1, "sigma[condition=dim]": 0.3}
# Two levels of `sigma` rule a false effort out by themselves, so the other kinds have one.
WITH_TWO_LEVELS = ("effort", "asymmetry", "neither")
# kind: (the true actor, its values, the rivals of `quadratic`)
KINDS = {
    "effort": ("quadratic+linear", {"beta": 0.65}, ["quadratic+linear"]),
    "asymmetry": ("asymmetric_quadratic", {"asymmetry": 0.9}, ["asymmetric_quadratic"]),
    "neither": ("quadratic", {}, ["quadratic+linear", "asymmetric_quadratic"]),
    "one-level": (
        "asymmetric_quadratic",
        {"sigma": 0.3, "asymmetry": 0.9},
        ["absolute", "asymmetric_quadratic"],
    ),
    "skewed": (
        "quadratic/motor=heavy",
        {"sigma_r": 0.2, "tail": 0.3, "tail_width": 1.5, "tail_shift": -1.5},
        ["quadratic+linear", "regression"],
    ),
    "constant": ("quadratic/motor=mixed", {"floor": 0.2}, ["quadratic+linear", "regression"]),
}


def outcome(kind, seed):
    actor, values, rivals = KINDS[kind]
    vary, senses = ("sigma", TWO_LEVELS) if kind in WITH_TWO_LEVELS else ("none", {"sigma": 0.1})
    spread = dict.fromkeys(["sigma", *SHARED], 0.3) if kind == "one-level" else {}
    trials = ba.simulate(actor, values=SHARED | senses | values, spread=spread, seed=seed, **DESIGN)
    options = {"zeros": "set-aside", "quiet": True}
    result = Comparison(
        {cost: ba.fit(trials, cost, vary=vary, **options) for cost in ["quadratic", *rivals]}
    )
    found = {
        "trustworthy": all(fit.diagnostics["trustworthy"] for fit in result.fits.values()),
        "quadratic_is_beaten": any(
            result.clearly_beats(cost, "quadratic") for cost in result.actors
        ),
        "all_equivalent": len(result.equivalents("quadratic")) == 2
        if kind == "one-level"
        else np.nan,
        "effort_is_claimed": result.shows_effort if "regression" in rivals else np.nan,
    }
    seconds = [round(fit.diagnostics["seconds"]) for fit in result.fits.values()]
    print(kind, seed, found, seconds, file=sys.stderr, flush=True)
    return {"kind": kind, **found}


if __name__ == "__main__":
    tasks = [(kind, seed) for seed in range(int(sys.argv[1])) for kind in sys.argv[2:] or KINDS]
    table = pd.DataFrame(in_parallel(lambda task: outcome(*task), tasks))
    print(table.groupby("kind", sort=False).sum(min_count=1))
