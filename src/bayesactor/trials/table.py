"""A study's trials as one table under standard column names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesactor.errors import InputError, suggestion
from bayesactor.limits import MAX_ROWS, MAX_SUBJECTS, refuse_above
from bayesactor.trials import values
from bayesactor.trials.files import Sheet, numbered, open_sheet, plain
from bayesactor.trials.selection import select

ROLES = ("subject", "stimulus", "response", "condition", "trial")
BOOKKEEPING = ("source_file", "source_row", "set_aside")
_A_TOTAL = "a total, not a trial"
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average", "median")
Source: TypeAlias = str | PathLike | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Trials:
    """Every row that was read. `set_aside` holds the reason, or "" for a usable row."""

    table: pd.DataFrame
    columns: Mapping[str, str]  # the user's name for each role that the table has
    reading: Sequence[tuple[str, str]] = ()  # further options that it was read with

    @cached_property
    def used(self) -> pd.DataFrame:
        return self.table[self.table["set_aside"] == ""]

    @property
    def exclusions(self) -> pd.DataFrame:
        rows = self.table[self.table["set_aside"] != ""]
        names = {"source_file": "file", "source_row": "row", "set_aside": "reason"}
        shown = ["source_file", "source_row", "subject", "stimulus", "response", "set_aside"]
        return rows[shown].rename(columns=names).reset_index(drop=True)

    @cached_property
    def subjects(self) -> list:
        return values.in_natural_order(self.used["subject"])

    @cached_property
    def log_stimuli(self) -> pd.Series:
        """Of every row with a positive stimulus, usable or not: the subject saw them."""
        stimulus = self.table["stimulus"]
        seen = np.isfinite(stimulus) & (stimulus > 0) & (self.table["set_aside"] != _A_TOTAL)
        return np.log(stimulus[seen])

    @cached_property
    def in_order(self) -> pd.DataFrame:
        """By the trial column where it numbers each subject's trials uniquely; else as read."""
        table = self.table
        numbered = "trial" in table and table["trial"].dtype.kind in "iuf"
        if numbered and not table.dropna(subset="trial").duplicated(["subject", "trial"]).any():
            return table.sort_values("trial", kind="stable")
        return table

    def column(self, name: str) -> str:
        """The table's name for a column that the user names."""
        known = {plain(c): c for c in self.table.columns if c not in BOOKKEEPING}
        known |= {plain(own): role for role, own in self.columns.items()}
        if plain(name) not in known:
            own_names = [self.columns.get(c, c) for c in dict.fromkeys(known.values())]
            raise InputError(
                f'The table has no column "{name}".{suggestion(name, own_names)}'
                f" Its columns are: {', '.join(own_names)}."
            )
        return name if name in self.table.columns else known[plain(name)]

    def setting_aside(self, rows: pd.Series, reason: str) -> "Trials":
        reasons = self.table["set_aside"]
        reasons = reasons.mask(rows & (reasons == ""), reason)
        return replace(self, table=self.table.assign(set_aside=reasons))

    def place(self, index: int) -> str:
        return "{}, row {}".format(*self.table.loc[index, ["source_file", "source_row"]])

    def require(self, column: str) -> pd.Series:
        """A column of the usable rows, none of them empty."""
        cells = self.used[column]
        if cells.isna().any():
            raise InputError(
                f"{self.place(cells.index[cells.isna()][0])}: the column"
                f' "{self.columns.get(column, column)}" is empty ({cells.isna().sum()} such rows).'
                " Fill it in, or remove those rows."
            )
        return cells

    def __repr__(self) -> str:
        counts = f"{len(self.used)} usable, {len(self.table) - len(self.used)} set aside"
        return f"Trials({len(self.subjects)} subjects; {counts})"


def read_trials(
    source: Source | Sequence[Source],
    *,
    subject: str | None = None,
    stimulus: str | None = None,
    response: str | None = None,
    condition: str | None = None,
    trial: str | None = None,
    where: str | Sequence[str] = (),
    decimal: str | None = None,
) -> Trials:
    """Read one or more files (CSV, TSV, Excel, Parquet) or DataFrames.

    The keywords name the columns; by default these same words. Without a subject column, each
    file is one subject. `where` selects rows, as in "block>0". `decimal` is "." or ",".
    """
    if decimal not in (None, ".", ","):
        raise InputError(f'The decimal mark must be "." or ",", not "{decimal}".')
    named = dict(zip(ROLES, (subject, stimulus, response, condition, trial), strict=True))
    tables = []
    columns: dict[str, str] = {}
    for sheet in _sheets(source, [stimulus or "stimulus", response or "response"]):
        found = _find_columns(sheet, named)
        tables.append(_standardise(sheet, found, decimal))
        columns |= found
        refuse_above(sum(map(len, tables)), MAX_ROWS, "rows")
    table = pd.concat(tables, ignore_index=True)
    for role in ("subject", "condition"):
        if role in table:
            table[role] = values.labels(table[role].map(values.composed))
    if "condition" in table and condition is None and table["condition"].isna().all():
        del table["condition"], columns["condition"]
    where = [where] if isinstance(where, str) else where
    reading = [("where", text) for text in where] + ([("decimal", decimal)] if decimal else [])
    chosen = select(table, where, Trials(table, columns).column)
    trials = Trials(chosen.reset_index(drop=True), columns, reading)
    for role in ("stimulus", "response"):
        number = trials.table[role]
        trials = trials.setting_aside(number.isna(), f"{role} is missing")
        trials = trials.setting_aside(np.isinf(number), f"{role} is infinite")
        trials = trials.setting_aside(number < 0, f"{role} is negative")
    trials = trials.setting_aside(trials.table["stimulus"] == 0, "stimulus is 0")
    subjects = trials.table["subject"]
    totals = ~subjects.duplicated(keep=False) & subjects.map(plain).isin(_TOTALS)
    trials = trials.setting_aside(totals, _A_TOTAL)
    require_rows(trials)
    refuse_above(trials.require("subject").nunique(), MAX_SUBJECTS, "subjects")
    for role in trials.table.columns.intersection(["subject", "condition"]):
        _refuse_lookalikes(trials, role)
    return trials


def require_rows(trials: Trials) -> None:
    if trials.used.empty:
        counts = trials.table["set_aside"].value_counts().items()
        reasons = "; ".join(f"{reason} in {count}" for reason, count in counts)
        raise InputError(
            f"The table has no usable row: {reasons}. Stimuli and responses must be positive"
            " magnitudes, such as durations or distances, not signed errors."
        )


def _refuse_lookalikes(trials: Trials, role: str) -> None:
    """A slip such as "Dim" for "dim" would silently make a further level."""
    seen: dict[str, Any] = {}
    for index, label in trials.used[role].dropna().drop_duplicates().items():
        other = seen.setdefault(values.bare(label), label)
        if other != label:
            raise InputError(
                f'{trials.place(index)}, column "{trials.columns.get(role, role)}": {label!r} looks'
                f" like {other!r} in earlier rows. Spell them alike, or clearly apart."
            )


def _sheets(source: Source | Sequence[Source], wanted: list[str]) -> list[Sheet]:
    sources: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    if not sources or not all(isinstance(one, str | PathLike | pd.DataFrame) for one in sources):
        raise InputError("The trials must be a path, a pandas DataFrame, or a list of those.")
    sheets, seen = [], set()
    for number, one in enumerate(sources, 1):
        if isinstance(one, pd.DataFrame):
            table = one.reset_index(drop=any(n is None or n in one for n in one.index.names))
            sheets.append(numbered(f"table {number}" if len(sources) > 1 else "table", table))
            continue
        if Path(one).resolve() in seen:
            raise InputError(f"{one} is given twice, which would count its trials twice.")
        seen.add(Path(one).resolve())
        sheets.append(open_sheet(Path(one), wanted))
    stems = [Path(sheet.name).stem for sheet in sheets]
    distinct = len(set(stems)) == len(stems)
    return [
        replace(s, subject=stem if distinct else s.name)
        for s, stem in zip(sheets, stems, strict=True)
    ]


def _find_columns(sheet: Sheet, named: Mapping[str, str | None]) -> dict[str, str]:
    header, found = list(sheet.cells.columns), {}
    taken = {plain(name) for name in named.values() if name}
    for role, name in named.items():
        if name is None and role in taken:
            matches = []
        else:
            matches = [column for column in header if column == (name or role)]
            matches = matches or [c for c in header if plain(c) == plain(name or role)]
        if len(matches) > 1:
            raise InputError(f'{sheet.name} has {len(matches)} columns "{matches[0]}". Rename one.')
        if matches:
            found[role] = matches[0]
        elif name or role in ("stimulus", "response"):
            raise InputError(
                f'{sheet.name} has no column "{name or role}". Its columns are:'
                f" {', '.join(map(str, header))}. Name the {role} column with --{role}."
            )
    if found["stimulus"] == found["response"]:
        raise InputError(f'The column "{found["stimulus"]}" cannot be stimulus and response.')
    if sheet.cells.empty:
        raise InputError(f"{sheet.name} has a header but no rows.")
    return found


def _standardise(sheet: Sheet, found: Mapping[str, str], decimal: str | None) -> pd.DataFrame:
    sheet = replace(sheet, cells=sheet.cells.loc[:, ~sheet.cells.columns.duplicated()])
    mark = decimal or values.decimal_mark(sheet, [found["stimulus"], found["response"]])
    table = pd.DataFrame({"subject": sheet.subject}, index=sheet.cells.index, dtype=object)
    for role, column in found.items():
        if role in ("stimulus", "response"):
            table[role] = values.numbers(sheet, column, mark)
        elif role == "trial":
            table[role] = values.numbers_or_text(sheet, column, mark)
        else:
            table[role] = sheet.cells[column].astype(object)
    others = {
        f"{name}_original" if name in ROLES + BOOKKEEPING else str(name): name
        for name in sheet.cells.columns
        if name not in found.values()
    }
    kept = {new: values.numbers_or_text(sheet, old, mark) for new, old in others.items()}
    table = pd.concat([table, pd.DataFrame(kept, index=table.index)], axis=1)
    return table.assign(source_file=sheet.name, source_row=table.index, set_aside="")
