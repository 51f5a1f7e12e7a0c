"""Time and peak memory on tables of growing size under a fixed `memory_limit`, each in a fresh process.

    python -m benchmarks.large kmeans birch --rows 1e6 1e7 1e8

What is timed is `CREATE TABLE labelled AS FROM f('t', ...)`, with `t` a view of a Parquet file. The peak is
that of the whole process. With `--memory-limit 20GB`, the same rows fit in memory, for comparison.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import dbclust
from benchmarks import data, timing

_VALUES_IN_A_PART = 4_000_000
_WARMING_ROWS = 200_000


class Case(NamedTuple):
    """call: from the number of rows to SQL over `t`, or to nothing for `dbclust.label` with k-means.
    setup: a statement that runs first, and is not timed.
    """

    call: Callable[[int], str]
    table: str = "points"
    setup: str = ""
    label: str = "cluster"


def _eps(rows: int) -> float:
    """For about 30 neighbours."""
    return 64 / rows**0.5


_HALF_IN_A_CELL = "SELECT if(hash(x0) % 2 = 0, COLUMNS(*), 50 + COLUMNS(*) / 1e6) FROM t"

_MODEL = "CREATE TABLE model AS FROM cluster_model('FROM t LIMIT 1000000', 'kmeans', k := 20)"
CASES = {
    "dbscan": Case(lambda rows: f"dbscan('t', {_eps(rows)})"),
    "dbscan_crowded": Case(lambda rows: f"dbscan('{_HALF_IN_A_CELL}', {_eps(rows)})"),
    "dbscan_wide_eps": Case(lambda rows: "dbscan('t', 20)"),
    "grid_index": Case(lambda rows: f"grid_index('t', {_eps(rows)})", label="grid_key_1"),
    "kmeans": Case(lambda rows: "kmeans('t', 20)"),
    "birch": Case(lambda rows: "birch('t', 20)"),
    "bisecting_kmeans": Case(lambda rows: "bisecting_kmeans('t', 20)"),
    "isodata": Case(lambda rows: "isodata('t', 20)"),
    "kmedoids": Case(lambda rows: "kmedoids('t', 20)"),
    "cluster_predict": Case(lambda rows: "cluster_predict('t', 'model')", setup=_MODEL),
    "label": Case(lambda rows: "", setup="CREATE TABLE labelled AS FROM t"),
    "kmeans_embeddings": Case(lambda rows: "kmeans('t', 20)", "embeddings"),
    "birch_embeddings": Case(lambda rows: "birch('t', 20)", "embeddings"),
    "kmeans_groups": Case(lambda rows: "kmeans('t', 3, partition_by := 'group_id')", "groups"),
    "dbscan_groups": Case(lambda rows: "dbscan('t', 4, partition_by := 'group_id')", "groups"),
    "hdbscan_groups": Case(lambda rows: "hdbscan('t', partition_by := 'group_id')", "groups"),
}
ROWS = {"points": (1e6, 1e7, 1e8), "groups": (1e6, 1e7, 1e8), "embeddings": (2e4, 2e5, 2e6)}


def write_table(path: Path, table: str, rows: int) -> None:
    """The benchmarks' blobs, a part at a time. Groups have about 100 rows, which lie all over the file."""
    width = 384 if table == "embeddings" else 2
    writer, step = None, _VALUES_IN_A_PART // width
    for start in range(0, rows, step):
        values = data.points(min(step, rows - start), width, part=start // step)
        part = data.table(values)
        if table == "groups":
            groups = np.random.default_rng(start).integers(max(1, rows // 100), size=len(values))
            part = part.append_column("group_id", pa.array(groups))
        writer = writer or pq.ParquetWriter(path, part.schema, use_dictionary=False, compression="none")
        writer.write_table(part, row_group_size=122_880)
    assert writer is not None
    writer.close()


def run_case(name: str, path: Path, rows: int, memory_limit: str) -> str:
    case = CASES[name]
    with tempfile.TemporaryDirectory(dir=path.parent) as spill:
        con = timing.connect(config={"memory_limit": memory_limit, "temp_directory": spill})
        con.read_parquet(str(path)).create_view("t")
        try:
            if case.setup:
                con.execute(case.setup).fetchall()
            began, cpu_began = time.perf_counter(), time.process_time()
            if call := case.call(rows):
                con.execute(f"CREATE TABLE labelled AS FROM {call}").fetchall()
            else:
                dbclust.label(con, "labelled", "kmeans", k=20)
        except duckdb.Error as error:
            return str(error)
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_began
        peak = timing.peak_bytes()
        labelled, largest = con.sql(
            f"SELECT count({case.label}), max({case.label}) FROM labelled"
        ).fetchall()[0]
        con.close()
    assert labelled == rows, f"{rows - labelled} rows have no label"
    return (
        f"{seconds:7.1f} s {seconds / rows * 1e9:8,.0f} ns a row {cpu:7.1f} s CPU {peak / 1e9:5.2f} GB "
    ) + (f"{largest + 1:,} clusters" if case.label == "cluster" else "")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", help=f"by default all of: {', '.join(CASES)}")
    parser.add_argument("--rows", nargs="+", type=float, help="by default three sizes that suit each case")
    parser.add_argument("--memory-limit", default="1GB")
    parser.add_argument("--folder", help="for the Parquet and spill files, which take up to 15 GB")
    options = parser.parse_args()
    for unknown in set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown}")

    # A child of the fork server starts from a clean count of peak memory.
    context = multiprocessing.get_context("forkserver")
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh,
    ):
        path = Path(folder, "rows.parquet")
        for table, default_rows in ROWS.items():
            names = [name for name in options.cases or CASES if CASES[name].table == table]
            if not names:
                continue
            warming_rows = _WARMING_ROWS // (20 if table == "embeddings" else 1)
            write_table(path, table, warming_rows)
            for name in names:  # fills the compile cache
                fresh.submit(run_case, name, path, warming_rows, options.memory_limit).result()
            for rows in map(int, options.rows or default_rows):
                write_table(path, table, rows)
                for name in names:
                    found = fresh.submit(run_case, name, path, rows, options.memory_limit).result()
                    print(f"{name:18} {rows:11,} rows {found}", flush=True)


if __name__ == "__main__":
    main()
