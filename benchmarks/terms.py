"""`python -m benchmarks.terms FILE`: `cluster_terms` on a Parquet file with columns `text` and `label`."""

import time

import click

import dbclust

# Each copy has a word of its own, so that no two texts are equal.
COPIES = """
    CREATE OR REPLACE TABLE t AS
    SELECT text || ' c' || copy AS text, {cluster} AS cluster FROM read_parquet($file), range({copies}) AS r(copy)
"""
CASES = ((1, "label"), (80, "label"), (8, "label || copy || hash(text) % 20"))


@click.command()
@click.argument("file")
@click.option("--memory-limit", default="1GB")
def main(file: str, memory_limit: str) -> None:
    print("| texts | clusters | seconds |\n|--:|--:|--:|")
    with dbclust.connect() as con:
        con.execute("SET enable_progress_bar = false; SET memory_limit = ?", [memory_limit]).fetchall()
        for copies, cluster in CASES:
            [(count,)] = con.execute(COPIES.format(copies=copies, cluster=cluster), {"file": file}).fetchall()
            start = time.perf_counter()
            clusters = len(con.sql("FROM cluster_terms('t', 'text')").to_arrow_table())
            print(f"| {count:,} | {clusters:,} | {time.perf_counter() - start:.1f} |", flush=True)


if __name__ == "__main__":
    main()
