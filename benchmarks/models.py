"""`python -m benchmarks.models [NAME]...`: fitting a model and predicting with it, beside the method itself.

Each figure is the median of whole `CREATE TABLE AS` statements, on other rows than those fitted for a prediction.
Where scikit-learn predicts the same thing, its whole job is timed too: fetch, predict, and join back.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import click
import duckdb
import numpy as np
import pyarrow as pa

from benchmarks import data, timing
from dbclust.engines.duckdb.statements import call_sql
from dbclust.functions.registry import all_functions


class Case(NamedTuple):
    method: str
    options: dict[str, Any]
    rows: int = 1_000_000
    dimensions: int = 2
    groups: int = 0


CASES = {
    "kmeans": Case("kmeans", {"k": 16}),
    "kmeans 1,000 rows": Case("kmeans", {"k": 16}, 1000),
    "kmeans scaled": Case("kmeans", {"k": 16, "scale": "standard"}),
    "kmeans 16-D": Case("kmeans", {"k": 64}, dimensions=16),
    "kmeans 384-D": Case("kmeans", {"k": 256}, 100_000, 384),
    "kmeans groups": Case("kmeans", {"k": 3, "scale": "standard"}, groups=10_000),
    "bisecting_kmeans": Case("bisecting_kmeans", {"k": 64}, dimensions=16),
    "birch leaves": Case("birch", {"threshold": 0.3}),
    "dbscan": Case("dbscan", {}),
    "dbscan 8-D": Case("dbscan", {}, 200_000, 8),
    "dbscan 64-D": Case("dbscan", {}, 50_000, 64),
    "dbscan 384-D": Case("dbscan", {}, 10_000, 384),
    "dbscan groups": Case("dbscan", {"eps": 4}, groups=10_000),
}


def _make_tables(con: duckdb.DuckDBPyConnection, case: Case, shape: str) -> dict[str, Any]:
    """`t` to fit and `arrivals` to predict. Returns the method's options."""
    halves = np.array_split(data.rows_of(shape, 2 * case.rows, case.dimensions), 2)
    for part, (name, values) in enumerate(zip(("arrivals", "t"), halves, strict=True)):
        table = data.table(values)
        if case.groups:
            table = table.append_column(
                "part", pa.array(np.random.default_rng(part).permutation(len(values)) % case.groups)
            )
        con.register("made", table)
        con.execute(f"CREATE OR REPLACE TABLE {name} AS FROM made")
    options = case.options | {"source": "t", "partition_by": "part" if case.groups else None}
    if case.method == "dbscan" and "eps" not in options:
        options["eps"] = data.eps_for_neighbors(values, 30)
    return options


def _peer(con: duckdb.DuckDBPyConnection) -> Callable[[], object]:
    """scikit-learn with the model's centres. It gives no distances."""
    from sklearn.cluster import KMeans

    centers = np.array(con.sql("SELECT center.* FROM model ORDER BY cluster").fetchall(), np.float32)
    centers = centers.reshape(len(centers), -1)
    fitted = KMeans(len(centers), init=centers, n_init=1, max_iter=1).fit(centers)

    def predict() -> None:
        labels = fitted.predict(data.matrix(con.sql("FROM arrivals").to_arrow_table(), "float32"))
        con.register("labels", pa.table({"cluster": labels}))
        con.execute("CREATE OR REPLACE TABLE out AS FROM arrivals POSITIONAL JOIN labels")

    return predict


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--turns", default=5)
@click.option("--shape", type=click.Choice([*data.REAL, *data.SHAPES]), default="blobs")
def main(names: tuple[str, ...], turns: int, shape: str) -> None:
    for name in names or CASES:
        case, functions = CASES[name], all_functions()
        if not data.suits(shape, case.dimensions):
            continue
        with timing.connect() as con:
            options = _make_tables(con, case, shape)
            method = call_sql(functions[case.method], options)
            fit = call_sql(functions["cluster_model"], options | {"method": case.method})
            steps = {
                "method": timing.storing(con, method),
                "model": timing.storing(con, fit, "model"),
                "predict": timing.storing(con, "cluster_predict('arrivals', 'model')"),
            }
            times = {
                step: "{:6.3f} s ({:4.0%} serial)".format(*timing.seconds_and_share(con, action, turns))
                for step, action in steps.items()
            }
            if case.method == "kmeans" and case.options.keys() == {"k"}:
                times["scikit-learn"] = f"{timing.seconds_of(_peer(con), turns):6.3f} s"
            click.echo(f"{name:18}" + "  ".join(f"{step} {figure}" for step, figure in times.items()))

            check = f"FROM cluster_predict('t', 'model') AS p POSITIONAL JOIN {method} AS m"
            wrong = con.sql(f"{check} WHERE p.cluster IS DISTINCT FROM m.cluster").count("*").fetchall()
            assert wrong == [(0,)], "training rows did not get their labels"


if __name__ == "__main__":
    main()
