"""`bayesactor plan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bayesactor.cli.options import CLUSTER, Folder, Quiet, with_options
from bayesactor.report.folder import check_writable, write_tables


@with_options(CLUSTER)
def plan(
    designs: Annotated[Path, typer.Argument(metavar="DESIGNS.toml")],
    out: Folder,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Compare candidate designs by their precision and power. A rerun resumes."""
    check_writable(out)
    from bayesactor import planning
    from bayesactor.report.tables import as_text, rounded

    table = planning.plan(designs, out=out, quiet=quiet, **options)
    write_tables(out, {"plan.csv": table})
    print(as_text(rounded(table.set_index("design").T.rename_axis("").reset_index())))
    if table["failed"].any():
        raise typer.Exit(3)
