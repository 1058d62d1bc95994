"""The default against NUTS with the exact solver: `python studies/plain_sampler.py TABLE N OUT`.

Both fit the table's first N subjects, without their zeros. NUTS has a budget, since it takes long.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import bayesactor as ba

OPTIONS = {
    "default": {"ess": 1000},
    "plain": {"sampler": "nuts", "solver": "exact", "seed": 1, "max_draws": 400},
}


def means_and_errors(fit):
    rows = fit.datatree["posterior"].to_dataset().to_stacked_array("row", ["chain", "draw"])
    rows = rows.dropna("row").transpose("row", ...).to_numpy().astype(float)
    return rows.mean(axis=(1, 2)), rows.std(axis=(1, 2)), array_stats.mcse(rows, method="mean")


if __name__ == "__main__":
    table, found = pd.read_csv(sys.argv[1]), []
    table = table[table["subject"].isin(table["subject"].unique()[: int(sys.argv[2])])]
    for name, options in OPTIONS.items():
        fit = ba.fit(table, zeros="set-aside", **options)
        fit.save(Path(sys.argv[3]) / f"{name}.nc")
        record = fit.diagnostics
        print(f"{name}: {record['seconds']:.0f} s", record["problems"] or "trustworthy", flush=True)
        found.append(means_and_errors(fit))
    (ours, sd, error), (theirs, _, their_error) = found
    apart, in_sds = (abs(ours - theirs) / unit for unit in (np.hypot(error, their_error), sd))
    print(
        f"The {len(apart)} means differ by {np.sqrt((apart**2).mean()):.2f} Monte Carlo errors"
        f" (root mean square), and by at most {apart.max():.1f} of them or {in_sds.max():.2f} sds."
    )
