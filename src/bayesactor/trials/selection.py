"""Selecting rows by conditions such as `block>0`, which are parsed and never evaluated as code."""

import operator
import re
from collections.abc import Callable, Sequence

import pandas as pd

from bayesactor.errors import InputError

_OPERATORS = {
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}


def select(table: pd.DataFrame, where: Sequence[str], column: Callable[[str], str]) -> pd.DataFrame:
    """The rows that meet every condition. `column` turns the user's name into the table's."""
    keep = pd.Series(True, table.index)
    for condition in where:
        match = re.fullmatch(f"(.+?)({'|'.join(_OPERATORS)})(.*)", condition)
        if not match:
            raise InputError(
                f'--where "{condition}" is not a comparison. Write, for example, "block>0" or'
                ' "phase!=practice".'
            )
        name, sign, wanted = (part.strip() for part in match.groups())
        cells, number = table[column(name)], pd.to_numeric(wanted, errors="coerce")
        if pd.api.types.is_numeric_dtype(cells.infer_objects()) or sign[0] in "<>":
            as_numbers = pd.to_numeric(cells, errors="coerce")
            if pd.isna(number) or (as_numbers.isna() & cells.notna()).any():
                raise InputError(f'--where "{condition}" needs numbers on both sides.')
            keep &= _OPERATORS[sign](as_numbers, number)
            continue
        texts = cells.map(str, na_action="ignore").fillna("")
        if not (texts == wanted).any():
            known = ", ".join(sorted(set(texts))[:12])
            raise InputError(f'--where "{condition}": no row has "{wanted}". There are: {known}.')
        keep &= _OPERATORS[sign](texts, wanted)
    if not keep.any():
        raise InputError(f"No row meets --where {' and '.join(where)}.")
    return table[keep]
