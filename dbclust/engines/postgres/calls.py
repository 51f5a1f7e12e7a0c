"""One call: its relations come from the server, DuckDB runs it, and it becomes a query on the server."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from dbclust.engines.common.call_sites import CallSite, replace_calls
from dbclust.engines.common.python_calls import checked_call, own_errors
from dbclust.engines.common.source_text import as_query, as_subquery, is_query
from dbclust.engines.common.templates import render
from dbclust.engines.duckdb import templates as duckdb_sql
from dbclust.engines.duckdb.fits import fit_in_comment
from dbclust.engines.duckdb.in_place.runs import KEY
from dbclust.engines.duckdb.statements import call_sql
from dbclust.engines.postgres import relations, returning
from dbclust.engines.postgres.arguments import values_of
from dbclust.engines.postgres.columns import ServerColumn, reading
from dbclust.engines.postgres.labelled_rows import labelled_query
from dbclust.engines.postgres.models import model_readings
from dbclust.engines.postgres.relations import ServerRelation
from dbclust.engines.postgres.report_rows import report_query
from dbclust.engines.postgres.session import Session
from dbclust.engines.postgres.sources import Schemas, Source
from dbclust.engines.postgres.syntax import POSTGRES, has_alias, words_of
from dbclust.functions import options
from dbclust.functions.calls import Call
from dbclust.functions.declarations import Function, FunctionKind, Method, Report
from dbclust.functions.reports._labelled import LabelReport
from dbclust.functions.spelling import Caller, is_internal
from dbclust.reports.fits import Fit, fit_of
from dbclust.runtime.errors import ArgumentError, DbclustError
from dbclust.runtime.messages import show, speaking_for

Ctes = tuple[str, ...]


class Calls:
    """Those of one statement."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._fits: dict[str, Fit] = {}  # by the query that a call became

    def rewrite(self, text: str, outer: Ctes = ()) -> str:
        """With a subquery in each call's place."""

        def subquery(site: CallSite) -> str:
            with speaking_for(site.function.name):
                arguments = values_of(self._session.server, site)
            query = self.run(site.function, arguments, Caller("sql"), outer + site.ctes)
            return f"({query})" + ("" if has_alias(site) else f" AS {site.function.name}")

        return replace_calls(text, POSTGRES, subquery)

    def run(self, function: Function, arguments: Mapping[str, Any], caller: Caller, ctes: Ctes = ()) -> str:
        """Returns the query for its result."""
        session, call = self._session, checked_call(function, arguments)
        with speaking_for(function.name):
            named, others, stored = self.fetch_others(call, ctes)
            text = call["source"]
            table, query = self._open(text, ctes)
            shown = (
                f"{as_subquery(_as_select(text))} AS source"
                if is_query(text)
                else text
                if query
                else table.sql
            )
            fits = self._fits_behind(table, query) if isinstance(function, LabelReport) else ()
            caller = caller._replace(dialect="postgres", source=text, relation=shown, fits=fits)
            arguments = {**call.arguments, **named}
            with in_servers_types(table.columns):
                source = Source.of(function, arguments, caller, table.columns, others)
                needs_rows = not isinstance(function, Report) or function.with_source_rows
                if (needs_rows and not table.has_own_ctids) or (table.is_computed and source.needs_a_look()):
                    table = relations.copied(session, table)
                rows = f"{table.rows} AS source"
                readings = source.to_send(session.server, rows) | (
                    {KEY: returning.CTID} if needs_rows else {}
                )
                local = call_sql(function, arguments | {"source": session.fetch(rows, readings)}, caller)
                relations.check_snapshot(session.server)
                if not isinstance(function, Method):
                    return report_query(session, source.request, local, table, stored.get("init"))
                result = labelled_query(session, source.request, local, table)
        self._fits[result] = fit_of(source.request)
        return result

    def fetch_others(
        self, call: Call, ctes: Ctes = ()
    ) -> tuple[dict[str, str], Schemas, dict[str, ServerRelation]]:
        """For each relation but the source, by option: its name in DuckDB, its columns there, and its origin."""
        session, named, schemas, stored = self._session, {}, {}, {}
        if call.function.kind in (FunctionKind.GRID_INDEX, FunctionKind.GRID_SEARCH) or call.options.get(
            "index"
        ):
            raise ArgumentError(
                "a stored grid serves DuckDB only. dbscan gives the same labels without one, and PostGIS's "
                "ST_DWithin finds the rows near a point."
            )
        for option, text in call.given_as(options.Relation).items():
            if option == "source":
                continue
            is_model = option != "pairs"
            named[option] = text
            if not (is_internal(text) or (is_model and text.lower().endswith(".parquet"))):
                table, _ = self._open(text, ctes)
                stored[option] = table = (
                    relations.copied(session, table) if is_model and table.is_computed else table
                )
                if is_model:
                    readings = model_readings(session.server, table)
                else:
                    readings = {c.name: reading(c, is_key=place < 2) for place, c in enumerate(table.columns)}
                named[option] = session.fetch(f"{table.rows} AS source", readings)
            rows = session.local.sql(f"FROM {duckdb_sql.identifier(named[option])}")
            schemas[option] = list(zip(rows.columns, map(str, rows.types), strict=True))
        return named, schemas, stored

    def _open(self, text: str, ctes: Ctes) -> tuple[ServerRelation, str]:
        """What the text names, and its query if it is one."""
        is_name = not is_query(text)
        if is_name and not (any(text.lower().strip('"') in words_of(clause) for clause in ctes)):
            if table := relations.find_relation(self._session.server, text):
                return table, ""
            raise ArgumentError(
                f"there is no table {show(text)} on the search path. Name it as SQL would, with its schema or in "
                "double quotes, or give a query."
            )
        query = f"SELECT * FROM {text}" if is_name else self.rewrite(_as_select(text), ctes)
        for clause in reversed(ctes):
            query = f"{clause}\nSELECT * FROM ({query}\n) AS source"
        return relations.of_query(self._session, query), query

    def _fits_behind(self, table: ServerRelation, query: str) -> tuple[Fit, ...]:
        """That of the outermost call in a report's source, or else those in the comments that `label` left."""
        if fits := [fit for made, fit in self._fits.items() if made in query]:
            return (fits[-1],)
        comments = self._session.server.rows(render("postgres_comments", oid=table.oid))
        return tuple(filter(None, (fit_in_comment(name, comment) for name, comment in comments)))


def _as_select(text: str) -> str:
    """DuckDB's queries may start with FROM, and so do some that our messages suggest."""
    query = as_query(text).strip().rstrip(";")
    return f"SELECT * {query}" if re.match(r"from\b", query, re.IGNORECASE) else query


@contextmanager
def in_servers_types(columns: Sequence[ServerColumn]) -> Iterator[None]:
    """Our errors as themselves, naming a column's own type where DuckDB has only a stand-in for it."""
    try:
        with own_errors():
            yield
    except DbclustError as error:
        message = str(error)
        for column in columns:
            stand_in = rf"({re.escape(show(column.name))}(?:, of type| is of type|) )BLOB"
            message = re.sub(stand_in, r"\g<1>" + column.declared.replace("\\", r"\\"), message)
        error.args = (message,)
        raise
