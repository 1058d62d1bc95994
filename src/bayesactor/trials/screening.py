"""What to do about zeros, and checks that stimuli and responses share a unit."""

import numpy as np

from bayesactor.errors import InputError
from bayesactor.trials.table import Trials, require_rows

_FEW_ZEROS = 0.05
_HEAVY_LOSS = 0.2  # of a subject's rows
# Real biases stay well within a factor of 8; the closest units (mm and cm) differ by 10.
_TABLE_FACTOR, _SUBJECT_FACTOR = 8, 50


def screen(trials: Trials, zeros: str | None) -> Trials:
    """The trials with zeros, and subjects without a positive response, set aside as due."""
    is_zero = trials.used["response"] == 0
    if zeros is None and is_zero.mean() > _FEW_ZEROS:
        raise InputError(
            f"{is_zero.sum()} responses ({is_zero.mean():.0%}) are 0. Say what that means:"
            " --zeros set-aside for missing values, --zeros gave-up for not acting."
        )
    if zeros != "gave-up":
        trials = trials.setting_aside(trials.table["response"] == 0, "response is 0")
    acted = trials.used[trials.used["response"] > 0]
    silent = ~trials.table["subject"].isin(acted["subject"].unique())
    trials = trials.setting_aside(silent, "subject has no positive response")
    require_rows(trials)
    if zeros != "gave-up":  # an actor on the verge of giving up may respond with very little
        _check_units(trials)
    return trials


def _check_units(trials: Trials) -> None:
    log_ratio = np.log(trials.used["response"] / trials.used["stimulus"])
    by_subject = log_ratio.groupby(trials.used["subject"]).median()
    odd = by_subject.abs().idxmax()
    for whose, median, factor in (
        ("The responses", log_ratio.median(), _TABLE_FACTOR),
        (f"The responses of subject {odd}", by_subject[odd], _SUBJECT_FACTOR),
    ):
        if abs(median) > np.log(factor):
            raise InputError(
                f"{whose} are typically {np.exp(median):.3g} times the stimuli, so the two"
                " columns seem to be in different units. Convert one, so that a perfect"
                " response equals its stimulus."
            )


def describe_losses(trials: Trials) -> list[str]:
    table, lost = trials.table, trials.table["set_aside"] != ""
    if not lost.any():
        return []
    counts = table.loc[lost, "set_aside"].value_counts()
    reasons = "; ".join(f"{reason}: {count}" for reason, count in counts.items())
    notices = [f"{lost.sum()} of {len(table)} rows are set aside ({reasons})."]
    share = lost.groupby(table["subject"]).mean().sort_values(ascending=False)
    heavy = [f"{name} ({part:.0%})" for name, part in share[share >= _HEAVY_LOSS].items()]
    if heavy:
        more = f" and {len(heavy) - 12} more" if len(heavy) > 12 else ""
        notices.append(f"Subjects who lose many rows: {', '.join(heavy[:12])}{more}.")
    if left_out := share.index[share == 1].tolist():
        notices.append(f"Left out, with no usable row: {', '.join(map(str, left_out))}.")
    unanswered = table["set_aside"].isin(["response is missing", "response is 0"]).mean()
    if unanswered >= 0.1:
        notices.append(
            f"{unanswered:.0%} of the trials have no response. If they timed out, the longest"
            " responses are the ones missing, which can bias the fit."
        )
    return notices
