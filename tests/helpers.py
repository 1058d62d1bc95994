"""Statistical comparisons, and running the command."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats

REFERENCE = Path(__file__).parent / "reference"
POSTERIORS = json.loads((REFERENCE / "posteriors.json").read_text())
LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)


def draws_of(fit, name, **labels):
    """As (chain, draw)."""
    return fit.datatree["posterior"][name].sel(**labels).squeeze().to_numpy().astype(float)


def effective(fit, draws, level):
    ess = float(array_stats.ess(draws, method="quantile", prob=level))
    return (
        min(ess, fit.diagnostics["min_ess"]) if "importance" in fit.diagnostics["sampler"] else ess
    )


def assert_quantiles(fit, draws, quantiles, their_ess, what):
    """Within 4 combined Monte Carlo errors, on the scale of probabilities."""
    for level, quantile, theirs in zip(
        LEVELS, quantiles, np.broadcast_to(their_ess, 5), strict=True
    ):
        error = np.sqrt(level * (1 - level) * (1 / effective(fit, draws, level) + 1 / theirs))
        assert abs((draws < quantile).mean() - level) <= 4 * error, (what, level)


def assert_fits_agree(first, second, factor=1.0, subjects=None):
    """`second` may be in a unit `factor` times smaller, with other labels for the subjects."""
    assert first.diagnostics["trustworthy"] and second.diagnostics["trustworthy"]
    for row in first.summary().itertuples():
        labels = {
            n: getattr(row, n)
            for n in ("subject", "condition")
            if isinstance(getattr(row, n), str | int)
        }
        ours = draws_of(first, row.parameter, **labels)
        if subjects and "subject" in labels:
            labels["subject"] = subjects[labels["subject"]]
        theirs = draws_of(second, row.parameter, **labels)
        theirs /= factor if row.parameter in ("mu_0", "mu_0_population") else 1
        ess = [effective(second, theirs, level) for level in LEVELS]
        assert_quantiles(first, ours, np.quantile(theirs, LEVELS), ess, (row.parameter, labels))


def run(*arguments, cwd=None):
    command = [sys.executable, "-m", "bayesactor", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", cwd=cwd)
