"""`python -m benchmarks.pairs`: methods on given pairs, against the whole job with a peer."""

from collections.abc import Callable
from typing import Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as compute

from benchmarks import timing

KEYS = {"serial": "i", "hashed": "(hash(i) >> 1)::BIGINT", "text": "md5(i::VARCHAR)"}
RANDOM_PAIRS = (
    "SELECT (hash(n, 1) % {rows})::BIGINT, (hash(n, 2) % {rows})::BIGINT FROM range({pairs}) AS p(n)"
)
# Communities of 200 rows, scattered among the keys. Three pairs in ten lead anywhere.
PLANTED_PAIRS = """
    SELECT DISTINCT least(a, b), greatest(a, b) FROM (
        SELECT n % {rows} AS a, (hash(n, 1) % {rows})::BIGINT AS far,
            CASE WHEN hash(n, 2) % 10 < 3 THEN far ELSE far - far % {count} + a % {count} END AS b
        FROM range({pairs}) AS p(n)
    ) WHERE a <> b
"""
MODULARITY = """
    WITH ends AS (
        SELECT a.cluster, a.cluster = b.cluster AS is_inside
        FROM (FROM p UNION ALL SELECT other, one FROM p) JOIN {0} a ON a.id = one JOIN {0} b ON b.id = other
    )
    SELECT sum(inside / total - (volume / total) ** 2) FROM (
        SELECT count_if(is_inside) AS inside, count(*) AS volume, sum(volume) OVER () AS total
        FROM ends GROUP BY cluster
    )
"""

Peer = Callable[[int, Any, Any], Any]


def scipy_components(count: int, first: Any, second: Any) -> Any:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first), np.int8), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def networkit_plm(count: int, first: Any, second: Any) -> Any:
    import networkit

    graph = networkit.Graph(count)
    graph.addEdges((first.astype(np.uint64), second.astype(np.uint64)))
    return networkit.community.PLM(graph).run().getPartition().getVector()


def peers_job(con: Any, peer: Peer) -> None:
    """Fetch both tables, look up the keys, cluster, and store the labelled rows."""
    rows, pairs = con.sql("FROM t").to_arrow_table(), con.sql("FROM p").to_arrow_table()
    ends = compute.index_in(pa.chunked_array(pairs[0].chunks + pairs[1].chunks), rows["id"]).to_numpy()
    con.register("labelled", rows.append_column("cluster", pa.array(peer(len(rows), *ends.reshape(2, -1)))))
    con.execute("CREATE OR REPLACE TABLE theirs AS FROM labelled").fetchall()


def compare(con: Any, method: str, peer: Peer, turns: int) -> str:
    statement = timing.storing(con, f"{method}('t', pairs := 'p', key := 'id')")
    ours, theirs = timing.median_seconds(
        {"ours": statement, "theirs": lambda: peers_job(con, peer)}, turns
    ).values()
    return f"{ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}× | {timing.seconds_and_share(con, statement, 1)[1]:.0%}"


def make_tables(con: Any, key: str, rows: int, pairs: str) -> None:
    con.execute(f"""
        CREATE OR REPLACE MACRO key_of(i) AS {key};
        CREATE OR REPLACE TABLE t AS SELECT key_of(i) AS id FROM range({rows}) AS r(i);
        CREATE OR REPLACE TABLE p AS SELECT key_of(a) AS one, key_of(b) AS other FROM ({pairs}) AS p(a, b)
    """).fetchall()


def components(con: Any, key: str, size: float, turns: int) -> str:
    rows = int(5e6 * size)
    make_tables(con, key, rows, RANDOM_PAIRS.format(rows=rows, pairs=int(4e6 * size)))
    times = compare(con, "connected_components", scipy_components, turns)
    counts = ", ".join(f"count(DISTINCT ({c}))" for c in ("a.cluster", "b.cluster", "a.cluster, b.cluster"))
    [found] = con.sql(f"SELECT {counts} FROM ours a POSITIONAL JOIN theirs b").fetchall()
    assert len(set(found)) == 1, "the components differ"
    return f"{times} | {found[0]:,} equal components"


def communities(con: Any, key: str, size: float, turns: int) -> str:
    rows = int(1000 * size) * 200
    make_tables(con, key, rows, PLANTED_PAIRS.format(rows=rows, count=rows // 200, pairs=int(2.07e6 * size)))
    times = compare(con, "leiden", networkit_plm, turns)
    ours, theirs = (con.sql(MODULARITY.format(table)).fetchall()[0][0] for table in ("ours", "theirs"))
    return f"{times} | modularity {ours:.4f} against {theirs:.4f}"


WORKLOADS = {"connected_components": components, "leiden": communities}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--key", "keys", type=click.Choice(list(KEYS)), multiple=True, default=list(KEYS))
@click.option("--size", default=1.0, help="Multiply the rows and pairs by this.")
@click.option("--turns", default=3, help="Timed runs of each side.")
def main(names: list[str], keys: list[str], size: float, turns: int) -> None:
    print("| method | keys | ours, s | peer, s | ratio | serial | check |\n|---|---|--:|--:|--:|--:|---|")
    with timing.connect() as con:
        for name in names or WORKLOADS:
            for key in keys:
                print(f"| {name} | {key} | {WORKLOADS[name](con, KEYS[key], size, turns)} |", flush=True)


if __name__ == "__main__":
    main()
