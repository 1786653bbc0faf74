"""Exceptions that the CLI reports as a message without a traceback, and formatting for their messages."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """An invalid file or option. The message names the value and how to correct it."""


class TrainingFailed(Exception):
    """A model has no result, because all its trials or its refit failed. The message states the cause."""


def format_close_match(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to `name`, or lists all choices if none is close.

    Args:
        name: The unrecognised name, in any letter case.
        choices: The valid names, in lower case.
    """
    choices = list(choices)
    matches = difflib.get_close_matches(name.lower(), choices, n=1)
    return f"Did you mean {matches[0]}?" if matches else f"Choose from {', '.join(choices)}."
