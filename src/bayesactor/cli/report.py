"""`bayesactor report`."""

from pathlib import Path
from typing import Annotated

import typer

from bayesactor.cli.options import File, option
from bayesactor.report.folder import check_writable


def report(
    fits: Annotated[
        list[Path], typer.Argument(metavar="FIT.nc...", help="Several are set side by side.")
    ],
    out: File,
    figure: option(
        str | None, "Only this figure; --out then ends in .pdf, .svg or .png.", "NAME"
    ) = None,  # type: ignore[valid-type]
    by: option(str | None, "The column that colours the figure.", "COLUMN") = None,  # type: ignore[valid-type]
    cost: option(str | None, "Your own cost, if the fit has one.", "FILE.py:NAME") = None,  # type: ignore[valid-type]
) -> None:
    """Write the page of a saved fit, or one of its figures."""
    check_writable(out.parent)
    from bayesactor.fit_result import load
    from bayesactor.report import page

    loaded = {
        str(path.parent if path.name == "fit.nc" else path): load(path, cost) for path in fits
    }
    subject = loaded if len(loaded) > 1 else next(iter(loaded.values()))
    if figure:
        page.save_figure(subject, figure, by, out)
    else:
        page.write_report(subject, out)
    print(f"Wrote {out}.")
