"""`bayesactor demo`."""

from pathlib import Path

from bayesactor.cli.fit import fit_into
from bayesactor.cli.options import Folder, NoReport, Quiet
from bayesactor.files import replacing
from bayesactor.inference.request import study_from
from bayesactor.report.folder import check_writable, write_table

_COST = "quadratic+linear"
_TRUTH = {
    "sigma[condition=clear]": 0.1,
    "sigma[condition=blurred]": 0.25,
    "sigma_0": 0.35,
    "sigma_r": 0.1,
    "beta": 0.8,
}


def demo(out: Folder = Path("demo"), no_report: NoReport = False, quiet: Quiet = False) -> None:
    """Simulate a small study, fit it, and write the report."""
    from bayesactor.analysis.synthetic import simulate

    check_writable(out)
    spread = {"sigma": 0.2, "sigma_0": 0.2, "sigma_r": 0.2, "beta": 0.3}
    levels = {"condition": ["clear", "blurred"]}
    trials = simulate(
        _COST,
        stimuli=[1, 1.5, 2, 3, 4],
        repeats=12,
        subjects=8,
        within=levels,
        values=_TRUTH,
        spread=spread,
    )
    with replacing(out / "simulated-trials.csv") as draft:
        write_table(trials, draft)
    truth = ", ".join(f"{name} = {value}" for name, value in _TRUTH.items())
    print(
        f"These data are simulated: 8 subjects throw at clear and at blurred targets.\nThe"
        f" typical subject has {truth}.\n"
    )
    study = study_from(out / "simulated-trials.csv", _COST, {"vary": "sigma"})
    fit_into(out, study, {}, report=not no_report, quiet=quiet)
