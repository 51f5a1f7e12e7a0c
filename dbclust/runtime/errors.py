"""The errors that dbclust raises. In a SQL statement, DuckDB passes their text on in its own exception."""


class DbclustError(Exception):
    """A call cannot go on. The message names the cause and the way out."""


class ArgumentError(DbclustError):
    """An option, column or source is wrong, whatever the rows are."""


class DataError(DbclustError):
    """The rows cannot be clustered as asked."""


class TooLargeError(DbclustError):
    """The work would not fit the memory budget."""


class CancelledError(DbclustError):
    """The user pressed Ctrl-C."""
