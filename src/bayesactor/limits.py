"""The largest input that is accepted, well above real use (docs/data.md, "Limits")."""

from bayesactor.errors import InputError

MAX_FILE_BYTES = 500_000_000
MAX_ROWS = 1_000_000
MAX_SUBJECTS = 2_000
MAX_LEVELS = 30  # of the factors by which one parameter varies, all combined
MAX_CELLS = 20_000  # combinations of subject, levels and covariate values


def refuse_above(count: int, limit: int, what: str, cure: str = "") -> None:
    if count > limit:
        raise InputError(
            f"There are more than {limit:,} {what}, which is the limit. {cure}".strip()
        )
