"""Effective samples per second, beside the published method's in the same run.

    python benchmarks/speed.py ../shared/baseline/published_method.py [--tables A B] [--seeds 3]

The tables lie in `cases/` beside the baseline script, which needs the extra `baseline`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bayesactor as ba

REGIMES = ["hitting_target", "undershoot_prior", "undershoot_cost", "regression_to_mean"]
STUDIES = ["study_20x60", "study_20x200"]


def baseline(script, table, seed):
    warmup, draws = (1000, 2000) if table.stem in STUDIES else (2500, 5000)
    options = ["--cost", "power+linear", "--warmup", warmup, "--draws", draws, "--seed", seed]
    command = [sys.executable, script, table, *options]
    printed = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    record = json.loads(printed.stdout.splitlines()[-1])
    return {"seconds": record["seconds"], "ess": record["min_ess"]}


def in_new_process(table, seed, cache):
    with tempfile.TemporaryDirectory() as out:
        command = ["-m", "bayesactor", "fit", table, "--out", out, "--seed", seed, "--no-report"]
        process = subprocess.Popen(
            [sys.executable, *map(str, command)],
            env=os.environ | {"BAYESACTOR_CACHE": cache},
            stdout=subprocess.DEVNULL,
        )
        usage = os.wait4(process.pid, 0)[2]
        return measured(ba.load(Path(out) / "fit.nc")) | {"megabytes": usage.ru_maxrss / 1024}


def measured(fit):
    record, summary = fit.diagnostics, fit.summary()
    if not record["trustworthy"]:
        sys.exit(f"A fit is not trustworthy: {record['problems']}")
    errors = summary["sd"] / np.sqrt(summary["ess_bulk"])
    return {
        "seconds": record["seconds"],
        "ess": record["min_ess"],
        "means": summary["mean"],
        "errors": errors,
    }


def scatter(runs):
    """The estimates' sd over seeds, relative to what the claimed ESS implies. 1 is honest."""
    means, errors = (np.array([run[name] for run in runs]) for name in ("means", "errors"))
    return (
        np.sqrt(np.mean(means.var(axis=0, ddof=1) / (errors**2).mean(axis=0)))
        if len(runs) > 1
        else np.nan
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("--tables", nargs="+", default=REGIMES + STUDIES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--baseline-seeds", type=int, help="default: as many")
    options, rows = parser.parse_args(), []
    for name in options.tables:
        kind = STUDIES if name in STUDIES else REGIMES
        table, other = (
            options.baseline.parent / "cases" / f"{n}.csv"
            for n in (name, kind[kind.index(name) - 1])
        )
        seeds = range(options.seeds)
        runs = {
            "baseline": [
                baseline(options.baseline, table, s)
                for s in range(options.baseline_seeds or options.seeds)
            ]
        }
        with tempfile.TemporaryDirectory() as cold, tempfile.TemporaryDirectory() as warm:
            runs["cold"] = [in_new_process(table, 0, cold)]
            in_new_process(other, 0, warm)
            runs["warm"] = [in_new_process(table, seed, warm) for seed in seeds]
        if kind is REGIMES:
            ba.fit(other, quiet=True)
            runs["running"] = [measured(ba.fit(table, seed=seed, quiet=True)) for seed in seeds]
        rates = {
            way: np.median([run["ess"] / run["seconds"] for run in own])
            for way, own in runs.items()
        }
        for way, own in runs.items():
            medians = pd.DataFrame(own).reindex(columns=["seconds", "ess", "megabytes"]).median()
            row = {
                "table": name,
                "way": way,
                **medians,
                "ess_per_second": rates[way],
                "ratio": rates[way] / rates["baseline"],
            }
            rows.append(row | {"scatter": np.nan if way == "baseline" else scatter(own)})
        print(pd.DataFrame(rows[-len(runs) :]).round(2).to_string(index=False), flush=True)
    single = pd.DataFrame(rows).query("table in @REGIMES and way != 'baseline'")
    for way, ratios in single.groupby("way")["ratio"]:
        print(f"One subject, {way}: geometric mean {np.exp(np.log(ratios).mean()):.0f}×")


if __name__ == "__main__":
    main()
