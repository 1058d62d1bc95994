"""`bayesactor compare`."""

from typing import Annotated, Any

import typer

from bayesactor import comparing
from bayesactor.cli.options import (
    CLUSTER,
    FITTING,
    READING,
    Files,
    Folder,
    NoReport,
    Quiet,
    with_options,
)
from bayesactor.report.folder import check_writable, write_page, write_tables

Costs = Annotated[
    str | None, typer.Option(metavar="A,B,...|all", help="Default: twelve that span the families.")
]


@with_options(READING, FITTING, CLUSTER)
def compare(
    trials: Files,
    out: Folder,
    costs: Costs = None,
    no_report: NoReport = False,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Rank costs on a table of trials, or saved fits (fit.nc). A rerun resumes."""
    check_writable(out)
    result = comparing.compare(trials, costs, out=out, quiet=quiet, **options)
    losses = result.expected_losses.rename_axis("true_model").reset_index()
    write_tables(
        out,
        {
            "subjects.csv": result.by_subject,
            "subject_costs.csv": result.shares.subjects,
            "cost_shares.csv": result.shares.population,
            "expected_losses.csv": losses,
            "comparison.csv": result.table,
        },
    )
    print(f"{result}\n\nThe results are in {out}.")
    if not no_report:
        write_page(result, out)
    if not result.table["trustworthy"].all():
        raise typer.Exit(3)
