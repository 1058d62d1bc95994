"""`bayesactor recover`."""

from typing import Any

import typer

from bayesactor.cli.options import (
    CLUSTER,
    DESIGN,
    FITTING,
    READING,
    CostName,
    Folder,
    NoReport,
    Quiet,
    Text,
    design_keywords,
    option,
    with_options,
)
from bayesactor.parameters.costs import DEFAULT_COST
from bayesactor.report.folder import check_writable, write_page, write_tables

_OWN = {
    "like": option(Text, "Take the design from this table; from a fit.nc, the truth too.", "FILE"),
    "rivals": option(Text, "Further costs, for a confusion matrix.", "A,B,..."),
}


@with_options(
    DESIGN, _OWN, FITTING, {n: kind for n, kind in READING.items() if n != "resolution"}, CLUSTER
)
def recover(
    out: Folder,
    cost: CostName = DEFAULT_COST,
    datasets: int = 100,
    no_report: NoReport = False,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Simulate data sets, fit each, and set the estimates against the truth. A rerun resumes."""
    check_writable(out)
    keywords = design_keywords(options)
    from bayesactor import recovery

    result = recovery.recover(cost, datasets=datasets, out=out, quiet=quiet, **keywords)
    confusion = result.confusion if len(result.results) > 1 else None
    write_tables(
        out,
        {
            "estimates.csv": result.estimates,
            "confusion.csv": confusion,
            "recovery.csv": result.table,
        },
    )
    print(f"{result}\n\nThe results are in {out}.")
    if not no_report:
        write_page(result, out)
    if result.failed:
        raise typer.Exit(3)
