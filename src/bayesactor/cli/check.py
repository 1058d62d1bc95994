"""`bayesactor check`."""

from typing import Any

from bayesactor.cli.options import READING, Files, with_options
from bayesactor.inference.request import study_from


@with_options(READING)
def check(trials: Files, **options: Any) -> None:
    """Show what is read from a table, and what is set aside, without fitting."""
    study = study_from(trials, "quadratic", options | {"vary": "none"})
    from bayesactor.report.overview import describe_table

    print(describe_table(study))
