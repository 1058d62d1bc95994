"""Numbers, lists and tables as text."""

from typing import Any

import pandas as pd


def as_text(table: pd.DataFrame, limit: int = 40) -> str:
    cells = [list(map(str, table.columns)), *table[:limit].map(str).to_numpy().tolist()]
    widths = [max(len(row[column]) for row in cells) for column in range(table.shape[1])]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return "\n".join(lines + [f"… and {len(table) - limit} more rows"] * (len(table) > limit))


def number(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:.3g}"


def listed(names: list) -> str:
    *others, last = map(str, names or [""])
    return f"{', '.join(others)} and {last}" if others else last


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    def shown(cell: Any) -> Any:
        return ("" if cell != cell else number(cell)) if isinstance(cell, float) else cell

    return table.astype(object).map(shown)
