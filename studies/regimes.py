"""The four regimes under both sets of priors: `python studies/regimes.py CASES [SEEDS]`."""

import sys
from pathlib import Path

import bayesactor as ba

REGIMES = ("hitting_target", "undershoot_prior", "undershoot_cost", "regression_to_mean")

if __name__ == "__main__":
    for priors in ("default", "thesis"):
        for regime in REGIMES:
            for seed in range(int(sys.argv[2]) if len(sys.argv) > 2 else 5):
                record = ba.fit(
                    Path(sys.argv[1]) / f"{regime}.csv", priors=priors, seed=seed
                ).diagnostics
                shown = {name: record[name] for name in ("trustworthy", "sampler", "problems")}
                print(
                    priors,
                    regime,
                    seed,
                    f"{record['seconds']:.1f} s, ESS {record['min_ess']:.0f}",
                    shown,
                    flush=True,
                )
