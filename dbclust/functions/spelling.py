"""A whole call as its user would type it, in SQL, in Python or in a shell. A refusal ends with one."""

import json
import shlex
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from dbclust.functions.declarations import Function
from dbclust.functions.options import Column, ColumnWeights, Names, Relation

Dialect = Literal["duckdb", "spark", "postgres"]

# All that follows this in a message is spelt for the caller already.
BEFORE_THE_CALL = "\nThis call runs:\n"
_OWN_PREFIX = "__dbclust"


class Caller(NamedTuple):
    """Where a call was made.

    source: the text that the user gave for the rows. None where they gave an object.
    holder: the kind of that object. The spelt call names it `data`.
    relation: SQL for the rows, to follow FROM.
    database: the file that a command labels, or a URL without its password.
    extras: arguments that are not the function's, already spelt, such as `replace=True`.
    fits: how the rows' labels were made, where only the caller can tell. See `reports.fits`.
    """

    language: Literal["sql", "python", "shell"] = "sql"
    dialect: Dialect = "duckdb"
    in_place: bool = False
    source: str | None = None
    holder: Literal["frame", "relation"] = "frame"
    relation: str = ""
    database: str = ""
    extras: tuple[str, ...] = ()
    fits: tuple[Mapping[str, Any], ...] = ()

    def sign(self, source: Any) -> dict[str, Any]:
        """The value to give as the source. It carries the caller to wherever the rows are read."""
        return {"rows": source, "caller": json.dumps(self._asdict())}


def read_signed(source: Any) -> tuple[Any, Caller]:
    """The source itself, and who gave it. One that is not signed was typed in DuckDB's SQL."""
    if isinstance(source, dict) and source.keys() == {"rows", "caller"}:
        return source["rows"], Caller(**json.loads(source["caller"]))
    return source, Caller(source=source)


class Cast(NamedTuple):
    """How to read a text column as another type: that type, and an expression in each dialect."""

    type: str
    sql: Mapping[Dialect, str]


def add_advice(error: Exception, advice: str) -> None:
    """On a line of its own, before any call that ends the message."""
    message, *call = str(error).partition(BEFORE_THE_CALL)
    error.args = ("".join([message, "\n", advice, *call]),)


def is_internal(name: str) -> bool:
    """Whether we gave this name to a column or a table, so that the user has never seen it."""
    return name.startswith(_OWN_PREFIX)


def sql_name(name: str, dialect: Dialect) -> str:
    quote = "`" if dialect == "spark" else '"'
    return f"{quote}{name.replace(quote, 2 * quote)}{quote}"


def sql_type(type_: str, dialect: Dialect) -> str:
    """One of DuckDB's types that we write ourselves."""
    return type_.replace("DOUBLE", "float8").replace("VARCHAR", "text") if dialect == "postgres" else type_


def sql_value(value: Any, dialect: Dialect) -> str:
    if isinstance(value, list):
        return f"[{', '.join(sql_value(item, dialect) for item in value)}]"
    if isinstance(value, dict):
        pairs = [(sql_value(name, dialect), sql_value(item, dialect)) for name, item in value.items()]
        if dialect == "spark":
            return f"map({', '.join(map(', '.join, pairs))})"
        return f"{{{', '.join(map(': '.join, pairs))}}}"
    if isinstance(value, str) and dialect == "duckdb":
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, str) and dialect == "postgres":  # the same whatever standard_conforming_strings is
        return "E" * ("\\" in value) + sql_value(value.replace("\\", "\\\\"), "duckdb")
    if value is None or isinstance(value, bool):
        return "NULL" if value is None else str(value).upper()
    if isinstance(value, int | float):
        return str(value)
    from sqlglot import exp  # a quarter of a second, which a first call on DuckDB should not wait for

    return exp.convert(value).sql(dialect)


def flag_name(option: str) -> str:
    return "--" + option.replace("_", "-")


def flag(option: str, value: Any) -> str:
    if isinstance(value, bool):
        return flag_name(option if value else f"no_{option}")
    if isinstance(value, list) and all(isinstance(item, str) and _is_plain_item(item) for item in value):
        value = ",".join(value)
    return f"{flag_name(option)} {shlex.quote(str(value))}"


def _is_plain_item(name: str) -> bool:
    """Whether the command line reads it back as this name from a list with commas."""
    return "," not in name and name == name.strip() and (name[:1].isalpha() or name[:1] == "_")


def cast_query(relation: str, casts: Mapping[str, Cast], dialect: Dialect = "duckdb") -> str:
    """The rows of `relation`, with these columns cast."""
    return f"SELECT {', '.join(_select_list(casts, dialect))} FROM {relation}"


def _select_list(casts: Mapping[str, Cast], dialect: Dialect) -> list[str]:
    items = [f"{cast.sql[dialect]} AS {sql_name(name, dialect)}" for name, cast in casts.items()]
    if dialect == "postgres":
        return ["*", *items]
    if dialect == "spark":
        return [f"* EXCEPT ({', '.join(sql_name(name, dialect) for name in casts)})", *items]
    return [f"* REPLACE ({', '.join(items)})"]


def spell_call(
    function: Function, arguments: Mapping[str, Any], caller: Caller, casts: Mapping[str, Cast]
) -> str:
    """`arguments` are by option. The source comes from `caller`, and what has its default is left out."""
    options = {
        option.name: arguments[option.name]
        for option in function.all_options[1:]
        if arguments.get(option.name) not in (None, option.default)
    }
    if caller.in_place:
        return _labelling(function, options, caller, casts)
    if caller.dialect == "postgres":  # it has no way to select all columns but some
        options, casts = _with_new_columns(function, options, casts)
    source = cast_query(caller.relation, casts, caller.dialect) if casts else caller.source
    if caller.language == "sql":
        return _sql_call(function, source, options, caller.dialect)
    if caller.language == "python":
        rows = _python_object(caller, casts) if caller.source is None else repr(source)
        module = "dbclust.spark" if caller.dialect == "spark" else "dbclust"
        return f"{module}.cluster({rows}, {_python_arguments(function, options, caller)})"
    return f"dbclust {function.name} {_shell_word(str(source))} {_flags(options, caller)}"


def _shell_word(sql: str) -> str:
    """Double quotes read better around SQL's single ones, where the shell would expand nothing inside them."""
    if "'" in sql and not set(sql) & set("$`!\\"):
        return '"' + sql.replace('"', '\\"') + '"'
    return shlex.quote(sql)


def _sql_call(function: Function, source: str | None, options: Mapping[str, Any], dialect: Dialect) -> str:
    """Required options go by position, as people write them."""
    named, spelt = dict(options), [sql_value(source, dialect)]
    for option in function.options:
        if not option.required or option.name not in named:
            break
        spelt.append(sql_value(named.pop(option.name), dialect))
    spelt += [f"{name} := {sql_value(value, dialect)}" for name, value in named.items()]
    return f"{function.name}({', '.join(spelt)})"


def _python_object(caller: Caller, casts: Mapping[str, Cast]) -> str:
    if not casts:
        return "data"
    if caller.dialect == "spark":
        return f"data.selectExpr({', '.join(map(repr, _select_list(casts, 'spark')))})"
    if caller.holder == "relation":
        return f"data.select({_select_list(casts, 'duckdb')[0]!r})"
    return f"duckdb.sql({cast_query('data', casts)!r})"


def _python_arguments(function: Function, options: Mapping[str, Any], caller: Caller) -> str:
    """A frame that was given for an option is named after that option."""
    relations = {option.name for option in function.all_options if isinstance(option.kind, Relation)}
    keywords = [
        f"{name}={name if name in relations and is_internal(value) else repr(value)}"
        for name, value in options.items()
    ]
    return ", ".join([repr(function.name), *keywords, *caller.extras])


def _flags(options: Mapping[str, Any], caller: Caller) -> str:
    return " ".join([*(flag(name, value) for name, value in options.items()), *caller.extras])


def _labelling(
    function: Function, options: Mapping[str, Any], caller: Caller, casts: Mapping[str, Cast]
) -> str:
    """`label` takes a table and no query, so cast values go into new columns. The text stays as it is."""
    if is_internal(options.get("previous", "")):  # `label` added these itself
        options = {name: value for name, value in options.items() if name not in ("previous", "next_number")}
    options, casts = _with_new_columns(function, options, casts)
    statements = "; ".join(
        f"ALTER TABLE {caller.relation} ADD COLUMN {sql_name(name, caller.dialect)} "
        f"{sql_type(cast.type, caller.dialect)}; "
        f"UPDATE {caller.relation} SET {sql_name(name, caller.dialect)} = {cast.sql[caller.dialect]}"
        for name, cast in casts.items()
    )
    if caller.language == "python":
        database, run = (
            ("url", "dbclust.postgres.sql(url, ") if caller.dialect == "postgres" else ("con", "con.execute(")
        )
        first = f"{run}{statements!r}); " if casts else ""
        return f"{first}dbclust.label({database}, {caller.source!r}, {_python_arguments(function, options, caller)})"
    first = (
        f"{shlex.join(['dbclust', 'sql', '--db', caller.database])} {_shell_word(statements)} && "
        if casts
        else ""
    )
    command = shlex.join(["dbclust", "label", caller.database, str(caller.source), function.name])
    return f"{first}{command} {_flags(options, caller)}"


def _with_new_columns(
    function: Function, options: Mapping[str, Any], casts: Mapping[str, Cast]
) -> tuple[dict[str, Any], dict[str, Cast]]:
    """The options and the casts, where each cast makes a column beside its text."""
    new_names = {name.lower(): f"parsed_{name}" for name in casts}

    def new_name(name: str) -> str:
        return new_names.get(name.lower(), name)

    renamed = dict(options)
    if not casts:
        return renamed, {}
    for option in function.all_options:
        if option.name in options and isinstance(option.kind, Column | Names | ColumnWeights):
            named: Any = option.kind.read(options[option.name])
            if isinstance(named, dict):
                renamed[option.name] = {new_name(name): weight for name, weight in named.items()}
            else:
                renamed[option.name] = (
                    new_name(named) if isinstance(named, str) else list(map(new_name, named))
                )
    renamed["exclude"] = [*(Names().read(renamed.get("exclude")) or ()), *casts]
    return renamed, {new_name(name): cast for name, cast in casts.items()}
