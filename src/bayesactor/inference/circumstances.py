"""A table's order, cues and stimuli, as the parts of an actor need them (parts/context.py)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesactor.errors import InputError
from bayesactor.parameters.parts import Parts
from bayesactor.parts.context import SHOWN, context_of, features_of
from bayesactor.trials.table import Trials

CUES = "cues"  # the column that says which cues a trial has


@dataclass(frozen=True, eq=False)
class Circumstances:
    parts: Parts
    trials: Trials
    scale: float

    @property
    def restart(self) -> str | None:
        """The column at whose every change learning starts anew."""
        if not self.parts.learning or self.parts.restart == "none":
            return None
        if self.parts.restart:
            return self.trials.column(self.parts.restart)
        return next((name for name in self.trials.table if name.casefold() == "block"), None)

    @cached_property
    def features(self) -> pd.DataFrame:
        """Of every row whose stimulus was seen."""
        seen = self.trials.in_order.drop(
            index=self.trials.table.index.difference(self.trials.log_stimuli.index)
        )
        keys = ["subject", *filter(None, [self.restart])]
        if self.parts.learning:
            seen = seen.iloc[np.argsort(pd.factorize(seen["subject"])[0], kind="stable")]
        run = seen.groupby(keys, dropna=False, sort=False).ngroup().to_numpy()
        logs = np.log(seen["stimulus"].to_numpy() / self.scale)
        cues = [cue - np.log(self.scale) for cue in self._log_cues(seen)]
        return pd.DataFrame(features_of(self.parts, logs, cues, run), seen.index)

    def features_at(self, rows: pd.DataFrame) -> tuple[np.ndarray, ...]:
        if not (self.parts.learning or self.parts.cues):
            return ()
        return tuple(self.features.loc[rows.index].to_numpy().T)

    def context(self, rows: pd.DataFrame) -> dict[str, float]:
        if not self.parts:
            return {}
        logs, features = np.log(rows["stimulus"].to_numpy()), np.transpose(self.features_at(rows))
        return context_of(self.parts, logs, self._log_cues(rows), features, self._shown)

    def in_groups(self, group: np.ndarray) -> dict[str, np.ndarray]:
        """For each usable trial, the context of its group."""
        found = pd.DataFrame(
            {code: self.context(rows) for code, rows in self.trials.used.groupby(group)}
        ).T
        return {name: own.loc[group].to_numpy() for name, own in found.items()}

    @cached_property
    def _shown(self) -> int:
        return min(SHOWN, self.trials.used["stimulus"].nunique())

    def _log_cues(self, rows: pd.DataFrame) -> list[np.ndarray]:
        columns = (
            pd.to_numeric(rows[self.trials.column(cue)], errors="coerce") for cue in self.parts.cues
        )
        return [
            np.log(column.where((column > 0) & (column < np.inf)).to_numpy(float))
            for column in columns
        ]


def with_cue_labels(trials: Trials, parts: Parts) -> Trials:
    """With the column CUES, if the actor combines cues."""
    if not parts.cues:
        return trials
    label = pd.Series("", trials.table.index, dtype=object)
    for name in parts.cues:
        cells = trials.table[trials.column(name)]
        numbers = pd.to_numeric(cells, errors="coerce")
        bad = (cells.notna() & ~((numbers > 0) & (numbers < np.inf)))[trials.used.index]
        if bad.any():
            raise InputError(
                f'{trials.place(bad.idxmax())}, column "{name}": {cells[bad.idxmax()]} is not a'
                " positive number. Leave the cell empty where a cue is absent."
            )
        label += np.where(cells.notna(), f"+{name}", "")
    if (none := label[trials.used.index] == "").any():
        raise InputError(
            f"{trials.place(none.idxmax())} has none of the cues {', '.join(parts.cues)}."
        )
    label = label.str[1:]
    if CUES in trials.table and not (trials.table[CUES] == label).all():
        raise InputError(
            f'The column "{CUES}" is needed to label the cues of each trial. Rename yours.'
        )
    return replace(trials, table=trials.table.assign(**{CUES: label}))
