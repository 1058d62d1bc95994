"""Opening a CSV, TSV, Excel or Parquet file as a table with the file's own row numbers."""

import csv
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from bayesactor.errors import InputError
from bayesactor.limits import MAX_FILE_BYTES, MAX_ROWS, refuse_above

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 50  # the header is looked for among this many rows
_CONVERSIONS = {
    ".mat": "In MATLAB: writetable(trials, 'trials.csv')",
    ".rds": 'In R: write.csv(readRDS("trials.rds"), "trials.csv")',
    ".rdata": 'In R: load it, then write.csv(trials, "trials.csv")',
    ".rda": 'In R: load it, then write.csv(trials, "trials.csv")',
    ".pkl": 'If you trust it, in Python: pandas.read_pickle("trials.pkl").to_csv("trials.csv")',
    ".psydat": "PsychoPy saves a .csv file beside it: use that",
    ".xls": "In Excel: save it as .xlsx",
    ".ods": "Save it as .xlsx or CSV",
}
_CONVERSIONS[".pickle"] = _CONVERSIONS[".pkl"]


@dataclass(frozen=True)
class Sheet:
    """The index of `cells` holds the row numbers that the user sees."""

    name: str
    cells: pd.DataFrame
    delimiter: str = ""
    subject: str = ""  # whose trials these are, if no column says so


def plain(name: object) -> str:
    """A column name, whatever its letter case and padding."""
    return str(name).strip().casefold()


def open_sheet(path: Path, wanted: Sequence[str]) -> Sheet:
    """The header is the first row with the most `wanted` names."""
    suffix = path.suffix.lower()
    if suffix in _CONVERSIONS:
        raise InputError(f"{path}: {suffix} files are not read. {_CONVERSIONS[suffix]}.")
    try:
        refuse_above(path.stat().st_size, MAX_FILE_BYTES, f"bytes in {path}")
        if suffix in (".parquet", ".pq"):
            return _open_parquet(path)
        if suffix in (".xlsx", ".xlsm"):
            return _open_excel(path, wanted)
        return _open_text(path, wanted)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def numbered(name: str, table: pd.DataFrame) -> Sheet:
    refuse_above(len(table), MAX_ROWS, f"rows in {name}")
    return Sheet(name, table.set_axis(range(1, len(table) + 1)))


def _open_parquet(path: Path) -> Sheet:
    import fastparquet

    try:
        file = fastparquet.ParquetFile(str(path))
        rows = file.count()
        table = file.to_pandas(index=False) if rows <= MAX_ROWS else None
    except (ValueError, TypeError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    refuse_above(rows, MAX_ROWS, f"rows in {path}")
    return numbered(str(path), table)


def _open_excel(path: Path, wanted: Sequence[str]) -> Sheet:
    try:
        book = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except (ValueError, KeyError, SyntaxError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a readable Excel workbook: {error}") from None
    sheets = {name: sheet.to_numpy().tolist() for name, sheet in book.items()}
    fits = {name: _find_header(rows, wanted)[0] for name, rows in sheets.items()}
    holders = [name for name, fit in fits.items() if fit[0] == len(wanted)]
    if len(holders) > 1:
        raise InputError(
            f"{path} has trials on several sheets: {', '.join(holders)}."
            " Put them on one sheet, or save each as a file of its own."
        )
    rows = sheets[max(fits, key=fits.__getitem__)]
    return Sheet(str(path), _below_header(path, rows, wanted))


def _open_text(path: Path, wanted: Sequence[str]) -> Sheet:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(islice(file, MAX_ROWS + _TITLE_ROWS + 1))
    except UnicodeDecodeError:
        raise InputError(
            f'{path} is not UTF-8 text. Save it as "CSV UTF-8", or as an .xlsx workbook.'
        ) from None
    delimiter = max(
        _DELIMITERS,
        key=lambda mark: _find_header(_split(path, lines[:_TITLE_ROWS], mark), wanted)[0],
    )
    rows = _split(path, lines, delimiter, strict=True)
    return Sheet(str(path), _below_header(path, rows, wanted), delimiter)


def _split(path: Path, lines: list[str], delimiter: str, strict: bool = False) -> list[list[str]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        return list(reader)
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. Look for a stray quotation mark."
        ) from None


def _find_header(rows: Iterable[list], wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How well the best row fits (wanted names, filled cells), and its place."""
    names = {plain(name) for name in wanted}
    best, place = (0, 0), 0
    for index, row in enumerate(islice(rows, _TITLE_ROWS)):
        cells = [plain(cell) for cell in row if plain(cell)]
        fit = (len(names.intersection(cells)), len(cells))
        if fit > best and best[0] < len(names):
            best, place = fit, index
    return best, place


def _below_header(path: Path, rows: list[list], wanted: Sequence[str]) -> pd.DataFrame:
    fit, place = _find_header(rows, wanted)
    if not fit[1]:
        raise InputError(f"{path} is empty.")
    refuse_above(len(rows) - place - 1, MAX_ROWS, f"rows in {path}")
    header = [str(cell).strip() for cell in rows[place]]
    width = len(header)
    body = {}
    for number, row in enumerate(rows[place + 1 :], place + 2):
        if len(row) > width and any(plain(cell) for cell in row[width:]):
            raise InputError(
                f"{path}, row {number} has {len(row)} cells, but the header has {width}."
                " Look for a missing column name, or a decimal comma outside quotes."
            )
        if row != rows[place] and any(str(cell).strip() for cell in row):
            body[number] = row[:width] + [""] * (width - len(row))
    table = pd.DataFrame(list(body.values()), index=list(body), columns=header, dtype=object)
    return table.loc[:, [bool(name) for name in header]]
