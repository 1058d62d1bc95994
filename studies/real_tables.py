"""Fits of public data sets: `python studies/real_tables.py DATA OUT NAME[:COST]...`.

DATA holds a folder with a `trials.csv` for each study, and OUT gets the fits. A cost may have
parts, as in `quadratic/learning`, or be one of `examples/`.
"""

import re
import resource
import sys
from pathlib import Path

import pandas as pd

import bayesactor as ba


def options_for(name, table):
    if name != "xiang-numerosity":
        return {}
    blocks = table.groupby(["subject", "block"])["stimulus"]
    table["block_mean"] = blocks.transform("mean")
    return {"vary": ["sigma", "mu_0 ~ log(block_mean)"]}


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:3])
    for name, _, cost in (argument.partition(":") for argument in sys.argv[3:]):
        table, cost = pd.read_csv(data / name / "trials.csv"), cost or "power+linear"
        fit = ba.fit(table, cost, **options_for(name, table))
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        fit.save(out / f"{name}-{re.sub(r'[^a-z+]', '_', cost)}.nc")
        print(f"{name} ({megabytes} MB)\n{fit}\n")
        if fit.study.formulas:
            shown = fit.contrast()[["parameter", "contrast", "median", "low", "high"]]
            print(shown.round(3), flush=True)
