"""The plan of `cluster_drift`."""

from dbclust.engines.duckdb.planning.models import prediction_sql
from dbclust.engines.duckdb.templates import identifier, render, struct_of
from dbclust.execution.request import Request
from dbclust.features.schema import alias
from dbclust.models.drift.request import REPORT_TYPES, TALLIED_BY, TALLIES, key_names


def plan(request: Request) -> str:
    source = request.schemas["source"]
    keys = {alias(source.find(name, "model")): shown for name, shown in key_names(request).items()}
    listed, ordering = "".join(f"{key}, " for key in keys), ", ".join(f"{key} ASC NULLS LAST" for key in keys)
    tallied_by = {name: f"answer.{name}" for name in TALLIED_BY}
    columns = keys | {f"report.{identifier(name)}": name for name in REPORT_TYPES}
    return render(
        "drift",
        prediction=prediction_sql(request, f"{listed} answer, (SELECT ticket FROM loaded) AS ticket"),
        keys=listed,
        tallied_by=", ".join(tallied_by.values()),
        tallies=", ".join(f"{value} AS {name}" for name, value in (tallied_by | TALLIES).items()),
        part=f"dense_rank() OVER (ORDER BY {ordering}) - 1" if keys else "0::BIGINT",
        tally=struct_of({name: name for name in ("part", *TALLIED_BY, *TALLIES)}),
        columns=", ".join(f"{value} AS {identifier(name)}" for value, name in columns.items()),
    )
