"""Turning a sheet's cells into numbers and labels."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesactor.errors import InputError
from bayesactor.trials.files import Sheet

_MISSING = {
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "<na>",
    "nat",
    ".",
    "-",
    "--",
    "–",
    "[]",
}
_NO_LABEL = {"", "NA", "NaN", "nan", "#N/A", "<NA>"}  # "none" may well name a condition
_NUMBER = r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{0} '’]\d{{3}})+)(?:{1}\d*)?|{1}\d+)(?:e[+-]?\d+)?"
_PATTERNS = {
    ".": re.compile(_NUMBER.format(",", r"\.") + r"|[+-]?inf(?:inity)?"),
    ",": re.compile(_NUMBER.format(".", ",") + r"|[+-]?inf(?:inity)?"),
}


def decimal_mark(sheet: Sheet, columns: list[str]) -> str:
    """The mark that reads all numbers in these columns; an error if two readings are possible."""
    cells = [cell for name in columns for cell in sheet.cells[name].unique()]
    texts = [_tidy(cell) for cell in cells if isinstance(cell, str)]
    marked = [text for text in texts if ("," in text or "." in text) and text not in _MISSING]
    read = {mark: sum(bool(p.fullmatch(text)) for text in marked) for mark, p in _PATTERNS.items()}
    if not marked or read["."] != read[","] or read["."] < len(marked):
        return max(read, key=read.__getitem__)
    # Every marked number looks like 1.234 or 1,234. Beside 987, that may be a thousand.
    beside_hundreds = any(re.fullmatch(r"\d{3}", text) for text in texts)
    marks = {mark for mark in _PATTERNS for text in marked if mark in text}
    if not beside_hundreds and (marks == {"."} or (marks == {","} and sheet.delimiter == ";")):
        return marks.pop()
    raise InputError(
        f'{sheet.name}: "{marked[0]}" could have a decimal mark or a thousands separator.'
        " Name the decimal mark with --decimal . or --decimal ,"
    )


def numbers(sheet: Sheet, column: str, mark: str) -> pd.Series:
    """Missing cells become NaN; any other text is an error."""
    cells = sheet.cells[column]
    if cells.dtype.kind in "iuf":
        return cells.astype(float)
    parsed = {cell: _number(cell, mark) for cell in cells.dropna().unique()}
    for cell in (cell for cell, number in parsed.items() if number is None):
        raise InputError(
            f'{sheet.name}, row {cells.index[cells == cell][0]}, column "{column}":'
            f' "{cell}" is not a number. Correct it, or leave the cell empty.'
        )
    return cells.astype(object).map(parsed).astype(float)


def composed(cell: object) -> object:
    """With one way of writing each accent."""
    return unicodedata.normalize("NFC", cell) if isinstance(cell, str) else cell


def bare(label: object) -> str:
    """Without letter case, letter width, or a closing full stop."""
    return unicodedata.normalize("NFKC", str(label)).casefold().rstrip(".\0")


def labels(cells: pd.Series) -> pd.Series:
    """Whole numbers if that loses nothing (7, but not 007), else text; missing cells are None."""
    texts = {cell: _label(cell) for cell in cells.dropna().unique()}
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in texts.values() if text)
    named = {cell: (int(text) if whole else text) if text else None for cell, text in texts.items()}
    return pd.Series([named.get(cell) for cell in cells.tolist()], cells.index, dtype=object)


def numbers_or_text(sheet: Sheet, column: str, mark: str) -> pd.Series:
    """For the user's other columns. Text with leading zeros stays text."""
    cells = sheet.cells[column]
    if cells.dtype.kind in "iuf":
        return cells
    try:
        distinct = cells.dropna().unique()
    except TypeError:  # lists and other objects
        return cells.astype(str).astype(object)
    if all(
        _number(cell, mark) is not None and not re.match(r"0\d", str(cell)) for cell in distinct
    ):
        return numbers(sheet, column, mark)
    return cells.astype(object).map({cell: _label(cell) or None for cell in distinct})


def in_natural_order(values: Iterable[Any]) -> list[Any]:
    """Numbers by size, and s2 before s10."""

    def key(value: Any) -> tuple:
        try:
            return (0, np.nan_to_num(float(value)), str(value))
        except ValueError:
            parts = re.split(r"(\d+)", value.casefold())
            return (1, [int(p) if i % 2 else p for i, p in enumerate(parts)], value)

    return sorted(set(values), key=key)


def _label(cell: Any) -> str:
    whole = isinstance(cell, float | np.floating) and float(cell).is_integer()
    text = str(int(cell) if whole else cell).strip()
    return "" if text in _NO_LABEL else text


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").strip().casefold()


def _number(cell: Any, mark: str) -> float | None:
    if not isinstance(cell, str):
        is_number = isinstance(cell, int | float | np.number) and not isinstance(cell, bool)
        return float(cell) if is_number else _number(str(cell), ".")
    text = _tidy(cell)
    if text in _MISSING:
        return np.nan
    if not _PATTERNS[mark].fullmatch(text):
        return None
    return float(re.sub(r"[ '’,]" if mark == "." else r"[ '’.]", "", text).replace(",", "."))
