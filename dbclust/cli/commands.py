"""The commands. Each declared function has one, made from its declaration."""

import atexit
import errno
import gc
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
import duckdb

from dbclust.cli.csv_files import CSV_FLAGS, csv_options
from dbclust.cli.databases import MEMORY_FLAG, THREADS_FLAG, Database, config_of, opened
from dbclust.cli.flags import as_flag, flags_of, other_flags
from dbclust.cli.results import RESULT_FLAGS, Destination, check_not_a_file
from dbclust.cli.sources import readable
from dbclust.engines.common.python_calls import checked_call, empty_query, no_rows_to_write, own_errors
from dbclust.engines.duckdb.in_place.writing import label_table
from dbclust.engines.duckdb.statements import call_sql
from dbclust.engines.postgres.urls import Url, hide_in, is_url
from dbclust.functions.declarations import Function, Method, load
from dbclust.functions.registry import FAMILIES, all_functions, all_methods, declared_in
from dbclust.functions.spelling import Caller
from dbclust.runtime.errors import ArgumentError, DbclustError

FAILED, MISUSED, INTERRUPTED = 1, 2, 130

_DB_FLAG = click.Option(
    ["--db"],
    type=Database(),
    metavar="FILE|URL",
    help="A DuckDB file or a PostgreSQL URL, whose tables to use.",
)
_LABEL_FLAGS = [
    click.Option(["--replace"], is_flag=True, help="Overwrite columns that dbclust did not write."),
    click.Option(
        ["--keep-numbers/--no-keep-numbers"],
        default=None,
        help="Whether clusters keep their numbers. By default they do when the method and options are the last run's.",
    ),
    click.Option(["--where"], metavar="CONDITION", help="With cluster_predict: label only these rows."),
]
_QUERY_FLAGS = [_DB_FLAG, *RESULT_FLAGS, MEMORY_FLAG, THREADS_FLAG]


def _describe(error: Exception) -> str:
    return "\n".join([str(error).strip(), *getattr(error, "__notes__", ())])


class _Commands(click.Group):
    """Takes `density-peaks` for `density_peaks`, and lists the functions by family."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return super().get_command(ctx, cmd_name.replace("-", "_"))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        family = {own.name: heading for folder, heading in FAMILIES.items() for own in declared_in(folder)}
        for heading in ("Commands", *FAMILIES.values()):
            names = [name for name in self.list_commands(ctx) if family.get(name, "Commands") == heading]
            if names:
                with formatter.section(heading):
                    formatter.write_dl(
                        [(name, self.commands[name].get_short_help_str(100)) for name in names]
                    )


class _Program(_Commands):
    """Ends a user's mistake with a message and an exit code."""

    def __call__(self) -> Any:
        # Numba makes many objects that live to the end. Looking for garbage among them, while it is imported
        # and again at exit, would be a large part of a small call's time.
        gc.set_threshold(500_000)
        atexit.register(gc.freeze)
        return self.main(prog_name="dbclust")

    def invoke(self, ctx: click.Context) -> Any:
        urls = [Url(word) for word in ctx.args if is_url(word)]
        try:
            with own_errors():
                return super().invoke(ctx)
        except click.UsageError as error:
            if (message := hide_in(error.format_message(), urls)) == error.format_message():
                raise
            code = MISUSED
        except (KeyboardInterrupt, duckdb.InterruptException):
            message, code = "interrupted", INTERRUPTED
        except (
            ArgumentError,
            duckdb.ParserException,
            duckdb.BinderException,
            duckdb.CatalogException,
        ) as error:
            message, code = _describe(error), MISUSED
        except (DbclustError, duckdb.Error, OSError) as error:
            if isinstance(error, OSError) and error.errno == errno.EPIPE:
                raise  # the reader has seen enough, and click ends quietly
            message, code = _describe(error), FAILED
        click.echo(f"Error: {hide_in(message, urls)}", err=True)
        sys.exit(code)


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="dbclust")
def main() -> None:
    """Cluster the rows of a file, or of a table in DuckDB or PostgreSQL.

    To start, try: dbclust auto_cluster customers.csv -o segments.csv
    """


@main.command(params=[click.Argument(["query"]), *_QUERY_FLAGS])
def sql(
    query: str, db: Path | Url | None, memory_limit: str | None, threads: int | None, **result: Any
) -> None:
    """Run SQL that may call the clustering functions.

    QUERY is one or more statements, or - for standard input. The result is the last one's.
    """
    destination = Destination.of(db=db, **result)
    if is_url(query):
        raise ArgumentError(f'a URL goes after --db, as in: dbclust sql "SELECT 1" --db {Url(query)}')
    query = sys.stdin.read() if query == "-" else query
    if isinstance(db, Url):
        load("dbclust.cli.on_postgres:run_sql")(db, query, config_of(memory_limit, threads), destination)
        return
    statements = duckdb.extract_statements(query)
    if not statements:
        raise empty_query("points.csv")
    is_select = [statement.type == duckdb.StatementType.SELECT for statement in statements]
    if not is_select[-1] and (destination.out or destination.plot):
        raise no_rows_to_write()
    with opened(db, all(is_select), memory_limit, threads) as connection:
        if (rows := connection.sql(query)) is not None:
            lists_tables = (
                statements[-1].query.lstrip().lower().startswith("show")
            )  # and would list this view
            connection.register("__dbclust_result", rows.materialize() if lists_tables else rows)
            destination.write(connection, "FROM __dbclust_result", drawn_as=statements[-1].query)


@main.command()
@click.argument("functions", nargs=-1, metavar="[FUNCTION]...", type=click.Choice(list(all_functions())))
@click.option(
    "--bundle", is_flag=True, hidden=True, help="Store them in the package, as a wheel's build does."
)
def warmup(functions: tuple[str, ...], bundle: bool) -> None:
    """Compile any kernels that the install does not carry, so that no later call waits for that.

    By default, those of every function.
    """
    from dbclust.cli.warmup import warm_up

    installed = [name for name, own in all_functions().items() if not own.imports or find_spec(own.imports)]
    for name in warm_up(list(functions or installed), bundle):
        click.echo(f"{name} is ready", err=True)


@main.group(subcommand_metavar="METHOD [OPTIONS]", cls=_Commands)
@click.argument("db", type=Database(exists=True))
@click.argument("table")
def label(db: Path | Url, table: str) -> None:
    """Write a method's labels into a table: all of them, or none.

    DB is a DuckDB file or a PostgreSQL URL. The options follow the method,
    as in: dbclust label shop.duckdb points dbscan --eps 0.5
    """


def _label(method: Method, /, memory_limit: str | None, threads: int | None, **options: Any) -> None:
    parent = click.get_current_context().parent
    assert parent is not None
    db, table = parent.params["db"], parent.params["table"]
    own = {name: options.pop(name) for name in ("replace", "keep_numbers", "where")}
    caller = Caller("shell", database=str(db), extras=other_flags(method))
    with own_errors(as_flag):
        if isinstance(db, Url):
            config = config_of(memory_limit, threads)
            done = load("dbclust.cli.on_postgres:label")(db, table, method, options, caller, config, **own)
        else:
            with opened(db, False, memory_limit, threads) as connection:
                done = label_table(connection, table, method, options, caller, **own)
    click.echo(
        f"Wrote {', '.join(done.columns)} in {done.rows:,} rows of {table}; {done.changed:,} changed.",
        err=True,
    )


def _run_function(function: Function, /, source: str, db: Path | Url | None, **flags: Any) -> None:
    check_not_a_file(flags.get("output"))
    if is_url(source):
        raise ArgumentError(
            f"a URL goes after --db, as in: dbclust {function.name} points --db {Url(source)}"
        )
    destination = Destination.of(flags["out"], flags["layout"], flags["plot"], db)
    first = function.all_options[0].name
    options = {option.name: flags[option.name] for option in function.all_options[1:] if not option.same_as}
    caller = Caller("shell", source=source, extras=other_flags(function))
    writes_text = destination.layout in ("csv", "tsv")
    with own_errors(as_flag):
        call = checked_call(function, {first: source, **options})  # before a large file is read
        if isinstance(db, Url):
            config, run = (
                config_of(flags["memory_limit"], flags["threads"]),
                load("dbclust.cli.on_postgres:run_function"),
            )
            run(db, function, {first: source, **options}, caller, config, destination)
            return
    with (
        own_errors(as_flag),
        opened(db, True, flags["memory_limit"], flags["threads"]) as connection,
        readable(connection, source, call, csv_options(flags), db is not None, writes_text) as source,
    ):
        destination.write(connection, f"FROM {call_sql(function, {first: source, **options}, caller)}")


for _function in all_functions().values():
    main.add_command(
        click.Command(
            _function.name,
            callback=partial(_run_function, _function),
            params=[click.Argument(["source"]), *flags_of(_function), *_QUERY_FLAGS, *CSV_FLAGS],
            short_help=_function.summary,
            help=f"{_function.summary}\n\nSOURCE is a file, a glob, a query, a table of --db, or - for "
            "standard input.",
        )
    )

for _method in all_methods().values():
    label.add_command(
        click.Command(
            _method.name,
            callback=partial(_label, _method),
            params=[*flags_of(_method), *_LABEL_FLAGS, MEMORY_FLAG, THREADS_FLAG],
            short_help=_method.summary,
            help=_method.summary,
        )
    )
