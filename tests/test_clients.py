"""JupySQL, marimo and dbt, each as its users run it: in a process of its own, here with telemetry off."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import duckdb
import pytest

import dbclust

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
POINTS = EXAMPLES / "points.csv"


def needs(*modules):
    return pytest.mark.skipif(not all(map(find_spec, modules)), reason=f"needs {', '.join(modules)}")


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch, tmp_path):
    settings = {
        "DO_NOT_TRACK": "1",
        "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
        "PLOOMBER_STATS_ENABLED": "false",
        "PLOOMBER_VERSION_CHECK_DISABLED": "true",
        "MARIMO_SKIP_UPDATE_CHECK": "1",
        "IPYTHONDIR": str(tmp_path / "ipython"),
        "JUPYTER_RUNTIME_DIR": str(tmp_path / "jupyter"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def expected(con):
    return con.execute("SELECT id, cluster FROM dbscan(?, 0.5, 5) ORDER BY id", [str(POINTS)]).fetchall()


def run_python(*arguments, folder):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs("ploomber_core", "nbclient", "ipykernel")
def test_the_example_notebook_runs_with_jupysql(expected):
    import nbclient
    import nbformat

    notebook = nbformat.read(EXAMPLES / "clustering.ipynb", as_version=4)
    checks = [
        "radius = 0.5",
        "%%sql found <<\nSELECT id, cluster FROM dbclust.dbscan('points', {{radius}}, columns := ['x', 'y'])",
        "try:\n    %sql FROM dbclust.dbscan('points', -1)\nexcept Exception as error:\n    print(error)",
        "import json\nprint(json.dumps([list(row) for row in found]))",
    ]
    notebook.cells += map(nbformat.v4.new_code_cell, checks)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": EXAMPLES}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 1
    assert "dbscan: eps must be" in notebook.cells[-2].outputs[-1].text
    assert sorted(map(tuple, json.loads(notebook.cells[-1].outputs[-1].text))) == expected


MARIMO_APP = """
import marimo

app = marimo.App()

@app.cell
def _():
    import duckdb, json, sys
    import marimo as mo
    import polars as pl
    import dbclust

    con = dbclust.connect()
    default = dbclust.register(duckdb.default_connection())
    frame = pl.read_csv(sys.argv[1])
    return con, default, frame, json, mo

@app.cell
def _(con, frame, mo):
    on_engine = mo.sql("SELECT id, cluster FROM dbscan('frame', 0.5, min_pts := 5)", engine=con)
    return (on_engine,)

@app.cell
def _(default, frame, mo):
    by_default = mo.sql("WITH source AS (FROM frame) SELECT id, cluster FROM dbscan('source', 0.5, 5)")
    return (by_default,)

@app.cell
def _(by_default, json, on_engine):
    print(json.dumps([on_engine.rows(), by_default.rows()]))

app.run()
"""


@needs("marimo")
def test_marimo(tmp_path, expected):
    (tmp_path / "app.py").write_text(MARIMO_APP)
    results = json.loads(run_python("app.py", POINTS, folder=tmp_path))
    assert [sorted(map(tuple, rows)) for rows in results] == [expected, expected]


DBT_PROJECT = {
    "dbt_project.yml": "name: shop\nprofile: shop\nflags: {send_anonymous_usage_stats: false}\n",
    "profiles.yml": """
shop:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: shop.duckdb
      threads: 3
      plugins:
        - module: dbclust.dbt
""",
    "models/points.sql": f"{{{{ config(materialized='table') }}}} SELECT * FROM '{POINTS.as_posix()}'",
    "models/as_table.sql": """{{ config(materialized='table') }}
SELECT * FROM dbscan('{{ ref("points") }}', 0.5, min_pts := 5)""",
    "models/as_view.sql": """SELECT * FROM dbclust.dbscan('{{ ref("points") }}', 0.5, 5)""",
    "models/hidden.sql": """{{ config(materialized='ephemeral') }} SELECT * FROM {{ ref("points") }}""",
    "models/growing.sql": """{{ config(materialized='incremental', unique_key='id') }}
WITH source AS (FROM {{ ref("hidden") }}) SELECT * FROM dbscan('source', 0.5, 5)""",
    "models/in_python.py": """
import dbclust

def model(dbt, session):
    return dbclust.cluster(dbt.ref("points"), "dbscan", eps=0.5)
""",
}
DBT_TWICE = """
from dbt.cli.main import dbtRunner

for _ in range(2):
    assert dbtRunner().invoke(["run", "--no-version-check"]).success
"""


@pytest.mark.slow
@needs("dbt")
def test_dbt(tmp_path, expected):
    (tmp_path / "models").mkdir()
    for name, text in DBT_PROJECT.items():
        (tmp_path / name).write_text(text)
    run_python("-c", DBT_TWICE, folder=tmp_path)

    with duckdb.connect(os.fspath(tmp_path / "shop.duckdb")) as plain:
        assert not plain.sql("FROM duckdb_functions() WHERE database_name = 'shop'").fetchall()
        for model in ("as_table", "growing", "in_python"):
            assert plain.sql(f"SELECT id, cluster FROM {model} ORDER BY id").fetchall() == expected
        assert (
            dbclust.register(plain).sql("SELECT id, cluster FROM as_view ORDER BY id").fetchall() == expected
        )


DBT_NIGHTS = """
import json, sys
import duckdb
from dbt.cli.main import dbtRunner

for sizes, flags in json.loads(sys.argv[1]):
    rows = [f"{100 * place + row},{10 * place},0" for place, size in enumerate(sizes) for row in range(size)]
    with open("points.csv", "w") as file:
        print("id,x,y", *rows, sep="\\n", file=file)
    assert dbtRunner().invoke(["run", "--no-version-check", "--quiet", *flags]).success
    with duckdb.connect("shop.duckdb") as con:
        found = con.sql("SELECT x // 10, cluster, count(*) FROM segments GROUP BY ALL ORDER BY ALL").fetchall()
    print(json.dumps(found))
"""


@pytest.mark.slow
@needs("dbt")
def test_the_dbt_model_of_the_docs_keeps_its_numbers(tmp_path):
    (tmp_path / "models").mkdir()
    page = (EXAMPLES.parent / "docs" / "dbt.md").read_text(encoding="utf-8")
    files = {name: DBT_PROJECT[name] for name in ("dbt_project.yml", "profiles.yml")}
    files["models/points.sql"] = "{{ config(materialized='table') }} SELECT * FROM 'points.csv'"
    files["models/segments.sql"] = page.split("```jinja\n")[1].split("```")[0]
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    # Each night: the rows at each place, dbt's flags, and then each place's cluster and rows.
    nights = [
        ([9, 8, 7], [], [[0, 0, 9], [1, 1, 8], [2, 2, 7]]),
        ([6, 20], [], [[0, 0, 6], [1, 1, 20]]),
        ([6, 30], ["--empty"], [[0, 0, 6], [1, 1, 20]]),
        ([6, 20, 0, 50], [], [[0, 0, 6], [1, 1, 20], [3, 3, 50]]),
        ([6, 20, 0, 0, 60], ["--full-refresh"], [[0, 0, 6], [1, 1, 20], [4, 4, 60]]),
        ([6, 20], ["--empty", "--full-refresh"], []),
        ([6, 20], [], [[0, 1, 6], [1, 0, 20]]),
    ]
    printed = run_python("-c", DBT_NIGHTS, json.dumps([night[:2] for night in nights]), folder=tmp_path)
    assert list(map(json.loads, printed.splitlines())) == [night[2] for night in nights]
