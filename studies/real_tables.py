"""Fits of public data sets: `python studies/real_tables.py DATA NAME[:COST]...`.

DATA holds a folder with a `trials.csv` for each study. The costs of `examples/` may be named too.
"""

import resource
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayesactor as ba


def options_for(name, table):
    if name != "xiang-numerosity":
        return {}
    blocks = table.groupby(["subject", "block"])["stimulus"]
    table["block_mean"] = np.round(blocks.transform("mean"))
    return {"vary": ["sigma", "mu_0 ~ log(block_mean)"]}


if __name__ == "__main__":
    for name, _, cost in (argument.partition(":") for argument in sys.argv[2:]):
        table = pd.read_csv(Path(sys.argv[1]) / name / "trials.csv")
        fit = ba.fit(table, cost or "power+linear", **options_for(name, table))
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(f"{name} ({megabytes} MB)\n{fit}\n")
        if fit.study.formulas:
            print(
                fit.contrast()[["parameter", "contrast", "median", "low", "high"]].round(3),
                flush=True,
            )
