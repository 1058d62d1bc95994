"""Simulation-based calibration: `python studies/calibration.py OUT N [COST]... [study]`.

Each cost gets N lone subjects drawn from the priors; `study` gets N small hierarchical studies.
OUT keeps the finished fits, so a rerun resumes.
"""

import sys
import time

import bayesactor as ba

COSTS = ("power+linear", "asymmetric_absolute+quadratic", "inverted_gaussian+linear")
SUBJECT = {"stimuli": [1, 1.5, 2, 3, 4], "repeats": 8}
STUDY = {"cost": "quadratic+linear", "stimuli": [1, 2, 4], "repeats": 5, "subjects": 4}

if __name__ == "__main__":
    out, count, *chosen = sys.argv[1:]
    for name in chosen or [*COSTS, "study"]:
        design, started = (
            STUDY if name == "study" else SUBJECT | {"cost": name},
            time.perf_counter(),
        )
        result = ba.recover(**design, datasets=int(count), out=out)
        print(f"{name} ({time.perf_counter() - started:.0f} s)\n{result}\n", flush=True)
