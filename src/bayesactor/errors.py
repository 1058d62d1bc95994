"""The one exception type for bad input."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user gave is unusable. The message names the cause and the cure."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """' Did you mean ...?' for a likely typing error, else nothing."""
    close = get_close_matches(word, list(known), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""
