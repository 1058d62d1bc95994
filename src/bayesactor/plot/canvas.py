"""What all figures share: panels, colours, labels and axes in real units."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayesactor.errors import InputError
from bayesactor.inference.formulas import Factor, factor_of, level_codes
from bayesactor.inference.study import Study

# Okabe and Ito's colours, which colour-blind readers can tell apart
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
BAND = (0.025, 0.5, 0.975)


class Picture(Figure):
    """Shows itself in a notebook, without pyplot's global state."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def panels(
    count: int,
    ax: Any,
    size: tuple[float, float] = (3.4, 2.7),
    columns: int = 4,
    layout: Any = "constrained",
) -> tuple[Figure, list[Axes]]:
    """A single `ax` takes all panels, one over the other."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if 1 < len(axes) < count:
            raise InputError(f"This figure has {count} panels, but ax= has {len(axes)}.")
        return axes[0].get_figure(root=True), (axes * count)[:count]
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Picture(figsize=(size[0] * columns, size[1] * rows), layout=layout)
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=9)
    return figure, axes


def text(label: object) -> str:
    """Users' text stays text: Matplotlib would read $...$ as mathematics."""
    shown = str(label)
    return (shown if len(shown) <= 48 else shown[:47] + "…").replace("$", r"\$")


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def legend(panel: Axes, labels: Sequence[str], **options: Any) -> None:
    if any(labels):
        handles = [Line2D([], [], color=colour(index)) for index in range(len(labels))]
        panel.legend(handles, list(labels), fontsize=8, frameon=False, handlelength=1, **options)


def in_logs(panel: Axes, which: str) -> None:
    """Logarithmic axes with plain numbers. Call it once the limits are final."""
    for name in which:
        getattr(panel, f"set_{name}scale")("log")
        axis, (low, high) = (
            getattr(panel, f"{name}axis"),
            sorted(getattr(panel, f"get_{name}lim")()),
        )
        steps = (1,) if high / low > 150 else (1, 3) if high / low > 25 else (1, 2, 5)
        axis.set_major_locator(
            ticker.LogLocator(subs=steps, numticks=6) if high / low > 6 else ticker.MaxNLocator(4)
        )
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axis.set_minor_locator(ticker.NullLocator())


def band(panel: Axes, x: np.ndarray, quantiles: np.ndarray, shade: str, alpha: float = 0.2) -> None:
    panel.fill_between(x, quantiles[0], quantiles[2], color=shade, alpha=alpha, linewidth=0)
    panel.plot(x, quantiles[1], color=shade, linewidth=1.5)


def intervals(panel: Axes, places: np.ndarray, quantiles: np.ndarray, shade: str) -> None:
    panel.hlines(places, quantiles[0], quantiles[2], color=shade, linewidth=1.4)
    panel.plot(quantiles[1], places, "o", color=shade, markersize=3.5)


def name_rows(panel: Axes, labels: Sequence) -> None:
    """As plain texts, which draw several times faster than so many ticks."""
    panel.set_yticks([])
    style: dict[str, Any] = {"ha": "right", "va": "center", "fontsize": 8}
    for row, label in enumerate(labels):
        panel.text(-0.015, row, text(label), transform=panel.get_yaxis_transform(), **style)
    panel.hlines(
        range(len(labels)),
        0,
        1,
        "#e8e8e8",
        transform=panel.get_yaxis_transform(),
        linewidth=0.5,
        zorder=0,
    )
    panel.set_ylim(len(labels) - 0.4, -0.6)


def colouring(study: Study, by: str | None) -> list[Factor]:
    return [factor_of(by, study.trials)] if by else study.design.factors


def level_names(factors: Sequence[Factor]) -> list[str]:
    levels = pd.MultiIndex.from_product([factor.levels for factor in factors]) if factors else [()]
    return [text(", ".join(map(str, combination))) for combination in levels]


def groups(study: Study, by: str | None, rows: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Each row's colour, and the colours' names."""
    factors = colouring(study, by)
    if missing := [factor.column for factor in factors if factor.column not in rows]:
        raise InputError(
            f'This figure shows the population, which does not vary by "{missing[0]}".'
        )
    return level_codes(factors, rows), level_names(factors)


def axis_name(study: Study, role: str) -> str:
    return text(study.trials.columns[role])


def parameter_name(study: Study, name: str) -> str:
    parameter = study.cost.parameters.get(name)
    if parameter and parameter.has_unit:
        return f"{name} (unit of {axis_name(study, 'stimulus')})"
    return f"beta (at scale {study.scale:.3g})" if name == "beta" else text(name)


def truth(rows: pd.DataFrame, name: str) -> np.ndarray | None:
    """Where the trials were simulated."""
    column = rows.get(f"true_{name}")
    return column.to_numpy(float) if column is not None and column.dtype.kind in "iuf" else None


def chosen(given: Any, known: Sequence, what: str) -> list:
    """One item, several, or by default all."""
    items = (
        list(known)
        if given is None
        else list(given)
        if isinstance(given, list | tuple)
        else [given]
    )
    by_text = {str(item): item for item in known}
    for unknown in (item for item in items if str(item) not in by_text):
        raise InputError(
            f'There is no {what} "{unknown}". There are: {", ".join(list(by_text)[:20])}.'
        )
    return [by_text[str(item)] for item in items]
