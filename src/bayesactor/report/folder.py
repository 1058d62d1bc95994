"""Result folders. Earlier results give way only to a complete set of new ones."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesactor.errors import InputError
from bayesactor.jobs.progress import notices

if TYPE_CHECKING:
    import pandas as pd

    from bayesactor.fit_result import Fit

# The last of these marks a complete result: it goes first and comes last.
_FIT_FILES = (
    "report.html",
    "contrasts.csv",
    "identifiability.csv",
    "exclusions.csv",
    "summary.csv",
    "fit.nc",
    "diagnostics.json",
)


def check_writable(folder: Path) -> None:
    """Leaves nothing behind."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(
            f"Cannot write into {folder}: {error.strerror}. Choose another --out."
        ) from None


@contextmanager
def drafting(folder: Path, owned: Sequence[str]) -> Iterator[Path]:
    """A hidden folder whose files replace the `owned` ones if the block finishes."""
    from filelock import FileLock

    draft = None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=folder))
        yield draft
        with FileLock(folder / ".lock"):
            (folder / owned[-1]).unlink(missing_ok=True)
            for name in owned:
                if (draft / name).exists():
                    (draft / name).replace(folder / name)
                else:
                    (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write into {folder}: {error.strerror or error}.") from None
    finally:
        if draft:
            shutil.rmtree(draft, ignore_errors=True)


def write_fit(fit: "Fit", folder: Path, contrasts: "pd.DataFrame | None") -> None:
    with drafting(folder, _FIT_FILES) as draft:
        fit.save(draft / "fit.nc")
        write_table(fit.summary(), draft / "summary.csv")
        write_table(fit.trials.exclusions, draft / "exclusions.csv")
        if contrasts is not None:
            write_table(contrasts, draft / "contrasts.csv")
        write_table(fit.identifiability(), draft / "identifiability.csv")
        write_json(fit.diagnostics, draft / "diagnostics.json")


def write_tables(folder: Path, tables: Mapping[str, "pd.DataFrame | None"]) -> None:
    """The last one marks the result as complete."""
    with drafting(folder, ["report.html", *tables]) as draft:
        for name, table in tables.items():
            if table is not None:
                write_table(table, draft / name)


def write_page(result: Any, folder: Path) -> None:
    """After the results are safe, so that a failure in drawing loses nothing."""
    try:
        from bayesactor.report.page import write_report

        write_report(result, folder / "report.html")
    except Exception as error:
        notices.warning(
            f"The results are saved, but their page failed: {type(error).__name__}: {error}"
        )


def write_table(table: "pd.DataFrame", path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = table.rename(columns=_as_text)
    for name in safe.columns[[dtype.kind not in "iufb" for dtype in safe.dtypes]]:
        safe[name] = [
            "" if cell is None or cell != cell else str(_as_text(cell)) for cell in safe[name]
        ]
    safe.to_csv(path, index=False, float_format="%.7g", lineterminator="\n")


def write_json(record: dict[str, Any], path: Path) -> None:
    valid = {
        key: None if isinstance(v, float) and not isfinite(v) else v for key, v in record.items()
    }
    path.write_text(json.dumps(valid, indent=2) + "\n", encoding="utf-8")


def _as_text(cell: Any) -> Any:
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not cell[1:].replace(".", "", 1).isdigit() else cell
