"""`bayesactor fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayesactor.cli.options import (
    CLUSTER,
    FITTING,
    READING,
    CostName,
    Files,
    Folder,
    NoReport,
    Quiet,
    with_options,
)
from bayesactor.inference.request import study_from
from bayesactor.inference.settings import assignments
from bayesactor.parameters.costs import DEFAULT_COST
from bayesactor.report.folder import check_writable, write_fit, write_page

if TYPE_CHECKING:
    from bayesactor.inference.study import Study

Ranges = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=LOW,HIGH", help="Give the chance that a contrast lies within. Repeatable."
    ),
]
NetworkFile = Annotated[Path | None, typer.Option(metavar="FILE", help="From `bayesactor train`.")]


@with_options(READING, FITTING, CLUSTER)
def fit(
    trials: Files,
    out: Folder,
    cost: CostName = DEFAULT_COST,
    rope: Ranges = None,
    network: NetworkFile = None,
    no_report: NoReport = False,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Fit an actor to a table of trials."""
    check_writable(out)
    scheduler = options.pop("scheduler", None)
    study = study_from(trials, cost, options)
    if network:
        from bayesactor.training.train import use_network

        use_network(study.cost, network)
    fit_into(
        out,
        study,
        assignments("rope", rope or []),
        report=not no_report,
        quiet=quiet,
        scheduler=scheduler,
    )


def fit_into(
    out: Path,
    study: "Study",
    rope: dict[str, Any],
    report: bool,
    quiet: bool,
    scheduler: str | None = None,
) -> None:
    from bayesactor.fitting import fit_aloud

    if rope:
        from bayesactor.analysis.contrasts import check_ranges, contrasted

        check_ranges(rope, list(contrasted(study)))
    result = fit_aloud(study, quiet, scheduler=scheduler)
    from bayesactor.report import tables, text

    contrasts = result.contrast(rope=rope) if study.formulas else None
    write_fit(result, out, contrasts)
    print(result)
    if contrasts is not None:
        print(f"\n{tables.as_text(text.contrast_table(contrasts))}")
    print(f"\nThe results are in {out}.")
    if report and study.cost.has_actor:
        write_page(result, out)
    if not result.diagnostics["trustworthy"]:
        raise typer.Exit(3)
