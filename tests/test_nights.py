"""A month of nightly runs on a table that keeps changing. No number moves unless its cluster did."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import dbclust

EMPTY_NIGHT, KILLED_NIGHT = 7, 17
CLOSING_NIGHTS = (10, 20)
KILLED = """
import os, signal, sys
import dbclust
from dbclust.engines.duckdb.in_place import writing

def all_but_the_commit(connection, row_count):
    yield "true"
    os.kill(os.getpid(), signal.SIGKILL)

writing._batches = all_but_the_commit
dbclust.label(dbclust.connect(sys.argv[1]), "t", {method!r}, **{options!r})
"""


class Town:
    """Customers around sites that lie far apart. `site` is the truth, and no feature."""

    def __init__(self, path):
        self.path, self.con, self.random = path, dbclust.connect(path), np.random.default_rng(0)
        self.con.execute("CREATE SEQUENCE ids")
        self.con.execute(
            "CREATE TABLE t (id INTEGER PRIMARY KEY DEFAULT nextval('ids'), site INTEGER, x DOUBLE)"
        )
        self.sites = [0, 1, 2, 3, 4]
        for site in self.sites:
            self.insert(site, 100 - site)

    def insert(self, site, count):
        places = 50 * site + self.random.random(count)
        self.con.execute("INSERT INTO t (site, x) SELECT ?, unnest(?)", [site, places.tolist()])

    def live_a_day(self, night, nights_to_reopen):
        if night in CLOSING_NIGHTS:  # the one with the highest number
            [(site,)] = self.con.sql("SELECT arg_max(site, cluster) FROM t").fetchall()
            self.sites.remove(site)
            self.con.execute("DELETE FROM t WHERE site = ?", [site])
        if night - nights_to_reopen in CLOSING_NIGHTS:
            self.sites.append(night)
            self.insert(night, 300)
        grown, left, joined = self.random.choice(self.sites, 3, replace=False).tolist()
        self.insert(grown, int(self.random.integers(20, 90)))
        self.con.execute("DELETE FROM t WHERE hash(id, ?) % 25 = 0", [night])
        self.con.execute(
            "UPDATE t SET site = $joined, x = x + 50 * ($joined - site) "
            "WHERE site = $left AND hash($night, id) % 9 = 0",
            {"left": left, "joined": joined, "night": night},
        )

    def labels(self):
        return dict(self.con.sql("SELECT id, struct_pack(*COLUMNS('^cluster'))::VARCHAR FROM t").fetchall())

    def kill_a_run(self, method, options):
        before = self.labels()
        self.con.close()
        script = KILLED.format(method=method, options=options)
        assert subprocess.run([sys.executable, "-c", script, self.path]).returncode == -signal.SIGKILL
        self.con = dbclust.connect(self.path)
        assert self.labels() == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(
    ("method", "options"), [("dbscan", {"eps": 1, "columns": "x"}), ("kmeans", {"k": 5, "columns": "x"})]
)
def test_thirty_nights(tmp_path, method, options):
    town, site_of, size_orders = Town(tmp_path / "shop.duckdb"), {}, set()
    dbclust.label(town.con, "t", method, **options)
    for night in range(1, 31):
        if night != EMPTY_NIGHT:
            town.live_a_day(night, 0 if "k" in options else 3)
        if night == KILLED_NIGHT:
            town.kill_a_run(method, options)
        before, done = town.labels(), dbclust.label(town.con, "t", method, **options)
        assert done.changed == len(town.labels().items() - before.items())
        assert (done.changed == 0) == (night == EMPTY_NIGHT)

        found = town.con.sql("SELECT cluster, site FROM t GROUP BY ALL ORDER BY count(*), site").fetchall()
        assert len(found) == len(dict(found)) == len(town.sites)
        for number, site in found:
            assert site_of.setdefault(number, site) == site
        assert len(set(site_of.values())) == len(site_of)
        size_orders.add(tuple(number for number, _ in found))
    town.con.close()
    assert sorted(site_of) == list(range(7))
    assert len(size_orders) > 15  # numbering by size would have moved on most nights
