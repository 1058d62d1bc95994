"""Seconds for everything but the sampling: `python benchmarks/operations.py FIT.nc...`.

Each operation runs twice in this process; the first time includes loading or compiling programs.
"""

import sys
import tempfile
import time
from pathlib import Path

import bayesactor as ba


def operations(path, folder):
    fit = ba.load(path)
    subjects, count = len(fit.trials.subjects), len(fit.trials.used)
    stimuli = fit.trials.used["stimulus"].quantile([0.1, 0.3, 0.5, 0.7, 0.9]).to_numpy()
    design = {"stimuli": stimuli, "repeats": max(1, count // (5 * subjects)), "subjects": subjects}
    print(f"{path}: {subjects} subjects, {count:,} trials")
    return {
        "simulate": lambda: ba.simulate(fit.study.cost, **design),
        "predict": lambda: fit.predict(stimuli),
        "measurements": fit.measurements,
        "loo": lambda: ba.Fit(fit.datatree, fit.study).loo,
        "save": lambda: fit.save(folder / "fit.nc"),
        "load": lambda: ba.load(path),
        "report": lambda: ba.write_report(ba.load(path), folder / "report.html"),
    }


def seconds(operation):
    started = time.perf_counter()
    operation()
    return time.perf_counter() - started


if __name__ == "__main__":
    for path in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            for name, operation in operations(path, Path(folder)).items():
                print(f"  {name:14}{seconds(operation):7.2f}{seconds(operation):7.2f}", flush=True)
            print(f"  the page has {(Path(folder) / 'report.html').stat().st_size / 1e6:.1f} MB")
