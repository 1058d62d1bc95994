"""The thesis's experiments, redone: `python studies/thesis.py OUT [EXPERIMENT]...`.

OUT keeps the finished recovery fits, so a rerun resumes. docs/validation.md has the results.
"""

import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import bayesactor as ba

TARGETS = np.linspace(1.2, 4.8, 8)
NAMES = ("beta", "sigma_r", "sigma", "mu_0", "sigma_0")
REGIMES = {
    "hitting the target": (0.9, 0.1, 0.2, 3.0, 2.0),
    "undershoot by prior": (0.95, 0.1, 0.1, 1.5, 0.05),
    "undershoot by cost": (0.6, 0.1, 0.1, 2.5, 0.3),
    "regression to the mean": (0.8, 0.1, 0.3, 3.0, 0.12),
}
# Below 1, `alpha` needs the exact solver, which is too slow for hundreds of fits on a laptop.
CONVEX = {"alpha": "TruncatedNormal(1, 0.8, 1, 4)"}
fit = partial(ba.fit, priors="thesis", zeros="gave-up", quiet=True)


def trials_of(regime):
    values = dict(zip(NAMES, REGIMES[regime], strict=True)) | {"lapse": 0}
    return ba.simulate("quadratic+linear", stimuli=TARGETS, repeats=25, values=values, scale=1)


def actions(out):
    """The network for `power+linear` at `alpha` 2, against the closed form."""
    rng, errors = np.random.default_rng(0), []
    for row in ba.solvability("power+linear", priors="thesis", draws=1000).draws.to_dict("records"):
        values, measured = {name: row[name] for name in NAMES}, rng.uniform(0.1, 4.8, 100)
        closed = ba.Actor("quadratic+linear", scale=1, **values).action(measured)
        neural = ba.Actor("power+linear", scale=1, solver="neural", alpha=2, **values)
        errors.append(pd.DataFrame({"closed": closed, "miss": neural.action(measured) - closed}))
    acting = pd.concat(errors).query("closed > 0").abs()
    return f"mean error {acting['miss'].mean():.1e}, or {acting.eval('miss / closed').mean():.1e}×"


def posteriors(out):
    """The same two as posteriors: how far their means lie apart."""
    rows = {}
    for regime in REGIMES:
        closed = fit(trials_of(regime), "quadratic+linear").summary()
        neural = fit(trials_of(regime), fix={"alpha": 2}, seed=1).summary()
        apart = abs(neural["mean"] - closed["mean"]) / closed["sd"]
        error = np.sqrt(1 / closed["ess_bulk"] + 1 / neural["ess_bulk"])
        rows[regime] = {"in sds": apart.max(), "in Monte Carlo errors": (apart / error).max()}
    return pd.DataFrame(rows).T.round(2)


def giving_up(out):
    """The share of actors from the priors whose best action is 0."""
    return f"{ba.solvability(priors='thesis', draws=20_000).share:.1%}"


def regimes(out):
    """The four regimes and their measurements; highest-density intervals of 95%."""
    rows = {}
    for regime in REGIMES:
        result = fit(trials_of(regime))
        draws, found = result.datatree["posterior"], result.measurements()
        rows[regime] = {
            **{name: result.diagnostics[name] for name in ("trustworthy", "min_ess", "max_rhat")},
            "measurements": found["measurement"].corr(found["true_measurement"].astype(float)),
            **{
                n: array_stats.hdi(draws[n].values.ravel(), 0.95).round(2)
                for n in ("alpha", *NAMES)
            },
        }
    return pd.DataFrame(rows).to_string()


def recovery(out, repeats=25):
    """100 subjects from the priors."""
    design = {"stimuli": TARGETS, "repeats": repeats, "datasets": 100}
    return ba.recover(**design, priors="thesis", prior=CONVEX, out=out)


def trials(out):
    """The same with 10 and with 100 trials for each target."""
    return "\n\n".join(f"{n} trials a target: {recovery(out, n)}" for n in (10, 100))


if __name__ == "__main__":
    known = {
        one.__name__: one for one in (actions, posteriors, giving_up, regimes, recovery, trials)
    }
    for name in sys.argv[2:] or known:
        started, result = time.perf_counter(), known[name](sys.argv[1])
        seconds = time.perf_counter() - started
        print(f"{known[name].__doc__} ({seconds:.0f} s)\n{result}\n", flush=True)
