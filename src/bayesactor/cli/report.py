"""`bayesactor report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bayesactor.cli.options import File, Text, option, with_options
from bayesactor.parameters.parts import KINDS
from bayesactor.report.folder import check_writable

_OPTIONS = {
    "figure": option(Text, "Only this figure; --out then ends in .pdf, .svg or .png.", "NAME"),
    "by": option(Text, "The column that colours the figure.", "COLUMN"),
    "cost": option(Text, "Your own cost, if the fit has one.", "FILE.py:NAME"),
    **{kind: option(Text, f"Your own {kind}, likewise.", "FILE.py:NAME") for kind in KINDS},
}


@with_options(_OPTIONS)
def report(
    fits: Annotated[
        list[Path], typer.Argument(metavar="FIT.nc...", help="Several are set side by side.")
    ],
    out: File,
    **options: Any,
) -> None:
    """Write the page of a saved fit, or one of its figures."""
    check_writable(out.parent)
    figure, by = options.pop("figure", None), options.pop("by", None)
    from bayesactor.fit_result import load
    from bayesactor.report import page

    loaded = {
        str(path.parent if path.name == "fit.nc" else path): load(path, **options) for path in fits
    }
    subject = loaded if len(loaded) > 1 else next(iter(loaded.values()))
    if figure:
        page.save_figure(subject, figure, by, out)
    else:
        page.write_report(subject, out)
    print(f"Wrote {out}.")
