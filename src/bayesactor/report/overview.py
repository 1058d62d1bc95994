"""What was read from a table."""

import numpy as np

from bayesactor.inference.study import Study
from bayesactor.report.tables import as_text, number
from bayesactor.trials.values import in_natural_order


def describe_table(study: Study) -> str:
    trials, used = study.trials, study.trials.used
    roles = ", ".join(f'{role} = "{name}"' for role, name in trials.columns.items())
    parts = [f"{len(used):,} usable trials of {len(trials.subjects)} subjects. Columns: {roles}."]
    for key in ("subject", "condition") if "condition" in used else ("subject",):
        groups = used.groupby(key)
        table = groups.size().to_frame("trials")
        table["set aside"] = (trials.table["set_aside"] != "").groupby(trials.table[key]).sum()
        for column in ("stimulus", "response"):
            table[column] = groups[column].agg(lambda v: f"{number(v.min())} to {number(v.max())}")
        ratio = (used["response"] / used["stimulus"]).groupby(used[key]).median()
        table["median response/stimulus"] = np.round(ratio, 3)
        parts.append(
            as_text(table.loc[in_natural_order(table.index)].reset_index(), limit=len(table))
        )
    parts += study.notices()
    if len(trials.exclusions):
        parts.append(as_text(trials.exclusions))
    return "\n\n".join(parts)
