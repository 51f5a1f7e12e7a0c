"""The driver's errors as ours: what the server said, and the way out."""

import re

from dbclust.runtime.errors import ArgumentError, DbclustError

LOCK_NOT_GRANTED = "55P03"
_RUN_AGAIN = "Another transaction wrote the same rows. Run it again."
_ADVICE = {
    LOCK_NOT_GRANTED: "Another transaction holds a lock on the table; pg_stat_activity shows which. Run it again "
    "later, or wait longer by adding options=-c%20lock_timeout%3D5min to the URL's parameters.",
    "42501": "Grant this role the privilege, or connect as one that has it.",
    "25006": "This server or role only reads. Connect to one that may write.",
    "40001": _RUN_AGAIN,
    "40P01": _RUN_AGAIN,
}
_SAID = re.compile(r"(?:ERROR|FATAL):  (.*?)(?=\n\nQuery was|\n?\. SQLSTATE|\Z)", re.DOTALL)
_DRIVERS_WORDS = re.compile(r"^[A-Z_]+: |\[libpq\] |Failed to [a-z ]+: |\s*Query was.*", re.DOTALL)


class ServerError(DbclustError):
    """PostgreSQL refused a statement or could not be reached."""

    sqlstate: str | None = None


class WrongStatementError(ServerError, ArgumentError):
    """A statement's syntax is wrong, or it names what is not there."""


def said_by_driver(error: Exception) -> str:
    return " ".join(_DRIVERS_WORDS.sub("", str(error)).split())


def failure(error: Exception, is_connected: bool, was_committing: bool) -> ServerError:
    state: str | None = getattr(error, "sqlstate", None)
    found = _SAID.search(str(error))
    # The place in the statement would point into SQL of ours.
    said = re.sub(r"\nLINE \d+:.*\n *\^", "", found[1]).strip() if found else said_by_driver(error)
    said = said.split("\nserver closed the connection")[0].removesuffix(".")
    outcome = "Nothing was changed."
    if not is_connected:
        if was_committing:
            outcome = "That was during the commit, so either all was changed or nothing was."
        own = ServerError(f"the connection to PostgreSQL was lost: {said}. {outcome} Run it again.")
    else:
        is_wrong = (state or "").startswith("42") and state not in _ADVICE
        message = f"PostgreSQL says: {said}. {outcome} {_ADVICE.get(state or '', '')}"
        own = (WrongStatementError if is_wrong else ServerError)(message.strip())
    own.sqlstate = state
    return own
