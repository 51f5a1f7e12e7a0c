"""`python -m benchmarks.places`: `stops` beside trackintel, and `cluster_outlines` on real towns."""

from typing import Any

import click
import pandas as pd

from benchmarks import data, timing

FIXES_A_VAN = 10_000
# A fix every 10 s with 10 m of jitter. Each van stands for 20 minutes, drives for 20 at 50 km/h, and so on.
FIXES = """
    CREATE OR REPLACE TABLE fixes AS
    SELECT van, TIMESTAMPTZ '2025-05-05 00:00:00+00' + to_seconds(10 * fix) AS ts,
           40 + (139 * (fix // 240 * 120 + greatest(0, fix % 240 - 120)) + hash(van, fix) % 20) / 111195 AS lat,
           van / 100 + hash(fix, van, 1) % 20 / 85000 AS lon
    FROM range({vans}) AS vans(van), range({fixes}) AS clock(fix) ORDER BY {order}
"""
STOPS = "stops('fixes', '50 m', INTERVAL 5 MINUTE, 'ts', metric := 'haversine', partition_by := 'van')"


def timed(con: Any, call: str) -> str:
    return "{:.3f} s, {:.0%} serial".format(*timing.seconds_and_share(con, timing.storing(con, call), 3))


def trackintel_job(con: Any) -> None:
    import geopandas
    import trackintel

    rows = con.sql("SELECT van AS user_id, ts AS tracked_at, lat, lon FROM fixes").df()
    rows = geopandas.GeoDataFrame(rows, geometry=geopandas.points_from_xy(rows.lon, rows.lat), crs=4326)
    labelled, _ = trackintel.Positionfixes(rows).generate_staypoints(dist_threshold=50, time_threshold=5)
    con.register("labelled", pd.DataFrame(labelled.drop(columns="geometry")))
    con.execute("CREATE OR REPLACE TABLE theirs AS FROM labelled").fetchall()


@click.command()
@click.option("--peer-rows", default=100_000, help="The peer's fixes. 0 leaves it out.")
def main(peer_rows: int) -> None:
    with timing.connect() as con:
        for rows in filter(None, (1_000_000, peer_rows)):
            for order in ("hash(van, fix, 2)", "van, fix"):
                con.execute(FIXES.format(vans=rows // FIXES_A_VAN, fixes=FIXES_A_VAN, order=order))
                print(f"stops, {rows:,} fixes by {order}: {timed(con, STOPS)}")
        if peer_rows:
            print(
                f"trackintel, {peer_rows:,} fixes: {timing.seconds_of(lambda: trackintel_job(con), 1):.2f} s"
            )
            count = "SELECT count(DISTINCT (van, cluster)) FROM ours WHERE cluster >= 0"
            print(
                "stops found:",
                con.sql(f"SELECT ({count}), count(DISTINCT staypoint_id) FROM theirs").fetchall(),
            )

        towns = pd.DataFrame(data.rows_of("places", 1_000_000, 2), columns=["latitude", "longitude"])
        con.register("towns", towns)
        con.execute("CREATE TABLE areas AS FROM dbscan('towns', '16 km', 5, metric := 'haversine')")
        for shape in ("concave", "convex"):
            taken = timed(con, f"cluster_outlines('areas', '{shape}', metric := 'haversine')")
            print(
                f"cluster_outlines, {shape}, {len(con.table('ours')):,} clusters of {len(towns):,} towns: {taken}"
            )


if __name__ == "__main__":
    main()
