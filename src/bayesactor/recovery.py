"""Parameter recovery, calibration and model recovery (docs/recovery.md)."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesactor.analysis.replicates import Replicate, run_replicate
from bayesactor.analysis.synthetic import design_table, respond
from bayesactor.errors import InputError
from bayesactor.inference.request import of_settings, trials_from
from bayesactor.inference.settings import assignments, check_settings, for_cost, whole
from bayesactor.inference.study import Study
from bayesactor.jobs.cluster import resumable, workers
from bayesactor.jobs.progress import progress_bar
from bayesactor.parameters.costs import DEFAULT_COST, Cost, find_cost
from bayesactor.report.tables import as_text, listed, rounded
from bayesactor.training.train import ensure_network
from bayesactor.trials.table import read_trials

_ALPHA = 0.01  # over the whole family of calibration checks
_DESIGN = ("stimuli", "repeats", "subjects", "within", "between", "conflict")


@dataclass(frozen=True, eq=False, repr=False)
class Recovery:
    """`results` has a record for each true cost and data set, failed ones included."""

    results: Mapping[str, list[dict[str, Any]]]
    from_priors: bool

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Of the first cost: a row for each data set and value, with its `truth` and `rank`."""
        rows = (
            row | {"dataset": index}
            for index, result in enumerate(self._first)
            for row in result.get("estimates", ())
        )
        return (
            pd.DataFrame(rows)
            .reindex(
                columns=[
                    "dataset",
                    "parameter",
                    "row",
                    "truth",
                    "mean",
                    "median",
                    "low",
                    "high",
                    "rank",
                ]
            )
            .dropna(subset="truth")
        )

    @property
    def failed(self) -> int:
        """Data sets whose fit is not trustworthy. Their estimates count like any other."""
        return sum(not result["trustworthy"] for result in self._first)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each parameter."""
        from scipy import stats

        rows = []
        for name, own in self.estimates.groupby("parameter", sort=False):
            error, covered = own["median"] - own["truth"], abs(own["rank"] - 0.5) <= 0.475
            # A study's subjects are not independent, so the tests take only its first.
            first = own["row"] == 0
            rows.append(
                {
                    "parameter": name,
                    "correlation": own["truth"].corr(own["median"])
                    if own["truth"].nunique() > 1
                    else np.nan,
                    "bias": error.mean(),
                    "mae": error.abs().mean(),
                    "rmse": np.sqrt((error**2).mean()),
                    "relative_error": (error / own["truth"]).abs().median(),
                    "coverage": covered.mean(),
                    "p_coverage": stats.binomtest(
                        int(covered[first].sum()), int(first.sum()), 0.95
                    ).pvalue,
                    "p_ranks": stats.kstest(own.loc[first, "rank"], "uniform").pvalue,
                }
            )
        table = pd.DataFrame(rows)
        if not (self.from_priors and rows):
            return table.drop(columns=["p_coverage", "p_ranks"], errors="ignore")
        return table.assign(
            calibrated=table[["p_coverage", "p_ranks"]].min(axis=1) > _ALPHA / (2 * len(table))
        )

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """How often each column's cost scored best when the row's was true."""
        rows = {
            true: {
                name: sum(result.get("best") == name for result in results) for name in self.results
            }
            | {
                "true_cost_wins_clearly": sum(
                    r.get("best") == true and r["clear"] for r in results
                ),
                "failed": sum(not r["trustworthy"] for r in results),
            }
            for true, results in self.results.items()
        }
        return pd.DataFrame(rows).T.rename_axis("true").reset_index()

    @property
    def findings(self) -> list[str]:
        said = [
            f"{len(self._first)} data sets were simulated; {self.failed} of their fits are"
            f" not trustworthy."
        ]
        if "calibrated" in self.table:
            off = self.table.loc[~self.table["calibrated"], "parameter"].tolist()
            said.append(
                f"Not calibrated: {listed(off)}."
                if off
                else "Coverage and ranks are as they should be for every parameter."
            )
        return said

    @property
    def _first(self) -> list[dict[str, Any]]:
        return next(iter(self.results.values()))

    def __repr__(self) -> str:
        tables = [self.table, *([self.confusion] * (len(self.results) > 1))]
        return "\n\n".join([*self.findings, *(as_text(rounded(table)) for table in tables)])


def recover(
    cost: Any = DEFAULT_COST,
    *,
    datasets: int,
    like: Any = None,
    values: Any = None,
    spread: Any = (),
    rivals: Any = (),
    out: str | Path | None = None,
    client: Any = None,
    scheduler: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> Recovery:
    """Simulate data sets, fit each, and set the estimates against the truth.

    State the design as for `simulate`, or take it from a table `like`. The truth is drawn from the
    priors; or set by `values` and `spread`; or, if `like` is a fit, drawn from its posterior.
    With `rivals`, every cost in turn is the true one. With `out`, a rerun resumes.
    """
    count, fit = whole("datasets", datasets), _as_fit(like)
    named = rivals.split(",") if isinstance(rivals, str) else rivals
    first = fit.study.cost if fit else find_cost(cost, options)
    costs = list(dict.fromkeys([first, *(find_cost(rival, options) for rival in named)]))
    if fit and options:
        raise InputError(
            f"A fit brings its own design and options, so leave out {', '.join(options)}."
        )
    if fit:
        options = {**asdict(fit.study.settings), "resolution": "exact", "zeros": "gave-up"}
        base = fit.study.with_settings(first, check_settings(first, options))
    else:
        base = planned_study(first, like, options)
    studies = [
        base,
        *(
            base.with_settings(c, check_settings(c, for_cost(asdict(base.settings), c)))
            for c in costs[1:]
        ),
    ]
    stated = (
        None
        if values is None and not spread
        else (assignments("set", values or ()), assignments("spread", spread))
    )
    replicates = [
        Replicate(
            study,
            index,
            source=fit.posterior.thinned(count * 4) if fit and study is base else None,
            given=stated and given_for(study, *stated, [s.cost for s in studies]),
            rivals=[other for other in studies if other is not study],
        )
        for study in studies
        for index in range(count)
    ]
    results = run_all(replicates, out, client, scheduler, quiet)
    by_cost = {
        study.cost.label: results[place * count : (place + 1) * count]
        for place, study in enumerate(studies)
    }
    return Recovery(by_cost, from_priors=not (fit or stated))


def planned_study(cost: Cost, like: Any, options: Mapping[str, Any]) -> Study:
    """With placeholders for responses."""
    design = {name: options[name] for name in _DESIGN if name in options}
    rest = {name: value for name, value in of_settings(options).items() if name not in _DESIGN}
    settings = check_settings(cost, {"zeros": "gave-up", **rest, "resolution": "exact"})
    if (like is None) != ({"stimuli", "repeats"} <= design.keys()):
        raise InputError("State the design either by stimuli and repeats, or by a table (like).")
    rng = np.random.default_rng(settings.seed)
    if like is None:
        table = design_table(
            design["stimuli"],
            design["repeats"],
            design.get("subjects", 1),
            design.get("within", {}),
            design.get("between", {}),
            rng,
            cost.parts.cues,
            design.get("conflict", 0),
        )
    else:
        table = trials_from(like, options).used.drop(
            columns=["source_file", "source_row", "set_aside"]
        )
    return Study.prepare(
        read_trials(table.assign(response=table["stimulus"] * rng.lognormal(0, 0.1, len(table)))),
        cost,
        settings,
    )


def given_for(
    study: Study, values: Mapping[str, Any], spread: Mapping[str, Any], costs: list[Cost]
) -> tuple[dict, dict]:
    """What is stated about this study's parameters, checked by simulating once."""
    elsewhere = {name for cost in costs for name in cost.parameters} - study.cost.parameters.keys()
    own = [
        {key: v for key, v in stated.items() if key.partition("[")[0].strip() not in elsewhere}
        for stated in (values, spread)
    ]
    respond(study.trials.used, study.cost, own[0], own[1], study.scale, np.random.default_rng(0))
    return own[0], own[1]


def run_all(
    replicates: list[Replicate],
    out: str | Path | None,
    client: Any,
    scheduler: str | None,
    quiet: bool,
) -> list[dict[str, Any]]:
    designs = {study: study.identity for study in {replicate.study for replicate in replicates}}
    tasks = [(replicate.described(designs[replicate.study]), replicate) for replicate in replicates]
    with workers(client, scheduler) as spread, progress_bar(quiet) as progress:
        for study in designs:
            ensure_network(study.cost, progress)
        return resumable(
            run_replicate, tasks, spread, Path(out) / "datasets" if out else None, progress
        )


def _as_fit(like: Any) -> Any:
    if isinstance(like, str | Path) and Path(like).suffix == ".nc":
        from bayesactor.fit_result import load

        return load(like)
    return like if hasattr(like, "datatree") else None
