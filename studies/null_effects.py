"""How often a contrast finds an effect that is not there: `python studies/null_effects.py N`."""

import sys

import pandas as pd
from scipy import stats

import bayesactor as ba

FIXED = {"sigma_0": 0.4, "sigma_r": 0.1, "lapse": 0}
DESIGN = {
    "stimuli": [1, 2, 4],
    "repeats": 5,
    "subjects": 12,
    "within": {"session": ["pre", "post"]},
    "between": {"age": [20, 40, 60], "group": ["patient", "control"]},
}

if __name__ == "__main__":
    tables = []
    for seed in range(int(sys.argv[1])):
        trials = ba.simulate("quadratic", values=FIXED, seed=seed, **DESIGN)
        fit = ba.fit(trials, "quadratic", vary="sigma ~ group*session + age", fix=FIXED, quiet=True)
        table = fit.contrast("sigma").drop_duplicates("term")
        tables.append(
            table.assign(
                excludes=(table["low"] > 1) | (table["high"] < 1),
                trustworthy=fit.diagnostics["trustworthy"],
            )
        )
    found = pd.concat(tables)
    print(found.groupby("term")[["excludes", "trustworthy"]].sum(), f"\nof {len(tables)} studies")
    test = stats.binomtest(int(found["excludes"].sum()), len(found), 0.05, "greater")
    print(f"{found['excludes'].mean():.1%} in all; against 5%, p = {test.pvalue:.2f}")
