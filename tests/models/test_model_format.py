"""A model is stored for years, moved between systems, and sometimes damaged on the way."""

import json
import pickle
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import dbclust
from dbclust.execution.request import read_request
from dbclust.features.rows import RowCollector
from dbclust.models.checksum import checksum
from dbclust.models.fitting import fit_model
from dbclust.models.loading import load_model
from dbclust.models.rows import model_table
from dbclust.models.signature import FORMAT_VERSION, Signature
from dbclust.runtime.errors import DataError
from tests.helpers import call
from tests.models.helpers import METHODS, assert_predicts_the_fit, fit, make_rows, own_options, predict

SAMPLES = Path(__file__).parent / "model_formats"
OPTIONS = {"columns": ["x0", "x1", "colour"], "partition_by": "g", "scale": "standard", "weight": "w"}


@pytest.fixture(scope="module")
def con():
    with dbclust.connect() as con:
        make_rows(con)
        fit(con, "kmeans", name="good", k=3, **OPTIONS)
        fit(con, "kmeans", name="other", k=4, **OPTIONS)
        fit(con, "kmeans", name="unlike", k=3, columns=["x0"], metric="cosine")
        yield con


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*/*.parquet")), ids=lambda path: path.stem)
def test_saved_models_predict_as_they_did(con, sample):
    """These files are never written again: a new format gets a new folder."""
    found = predict(con, str(sample.parent / "rows.csv"), str(sample))
    assert found["cluster"] == found[sample.stem]
    assert len(set(found["cluster"]) - {None, -1}) > 1


def test_every_format_has_samples():
    for version in range(1, FORMAT_VERSION + 1):
        assert {path.stem for path in (SAMPLES / str(version)).glob("*.parquet")} >= set(METHODS)


def test_one_table_holds_models_of_every_format(con):
    samples = sorted(SAMPLES.glob("*/kmeans.parquet"))
    for first, second in (samples, samples[::-1]):
        con.execute(f"CREATE OR REPLACE TABLE history AS FROM '{first}'; INSERT INTO history FROM '{second}'")
        for sample in samples:
            found = predict(
                con,
                str(sample.parent / "rows.csv"),
                f"FROM history WHERE format_version = {sample.parent.name}",
            )
            assert found["cluster"] == found["kmeans"]


def test_a_new_fit_goes_into_a_table_made_for_format_1(con):
    con.execute(
        f"CREATE OR REPLACE TABLE history AS FROM '{SAMPLES}/1/kmeans.parquet'; INSERT INTO history FROM good"
    )
    assert (
        predict(con, model="FROM history WHERE format_version = 2")["cluster"]
        == predict(con, model="good")["cluster"]
    )


def test_a_model_in_format_1_notices_a_departure_from_a_constant(con):
    """It was fitted, scaled, on x from 0 to 1 with errors always 0."""
    model = str(SAMPLES / "constant_feature_1.parquet")
    assert predict(con, "SELECT 0.5 AS x, unnest([0, 5000]) AS errors", model)["cluster"] == [0, -1]


@pytest.mark.parametrize("method", METHODS)
def test_a_reopen_and_parquet(method, tmp_path):
    with dbclust.connect(tmp_path / "shop.duckdb") as con:
        make_rows(con)
        fit(con, method, **OPTIONS, **own_options(method))
        expected = call(con, method, **OPTIONS, **own_options(method))["cluster"]
        con.sql("FROM m ORDER BY hash(size, cluster)").write_parquet(str(tmp_path / "m.parquet"))
    with dbclust.connect(tmp_path / "shop.duckdb", read_only=True) as con:
        assert (
            predict(con)["cluster"] == predict(con, model=str(tmp_path / "m.parquet"))["cluster"] == expected
        )


@pytest.mark.parametrize("form", ["df", "pl", "to_arrow_table"])
def test_a_data_frame(con, form):
    con.register("frame", getattr(con.sql("FROM good"), form)())
    assert predict(con, model="frame")["cluster"] == predict(con, model="good")["cluster"]


def test_columns_may_be_added_and_moved(con):
    moved = "SELECT 'name ' || cluster AS name, state, * EXCLUDE (state) FROM good ORDER BY cluster DESC"
    assert predict(con, model=moved)["cluster"] == predict(con, model="good")["cluster"]


@pytest.mark.parametrize(
    "key",
    [
        "n = 0",
        "(n - 1)::TINYINT",
        "n::UINTEGER",
        "(n + 18446744073709551000)::UBIGINT",
        "md5_number(n::VARCHAR)",
        "(['-0.0', '0.1', 'nan']::DOUBLE[])[n + 1]",
        "(n / 4)::DECIMAL(9, 3)",
        "DATE '1970-01-01' + n::INT",
        "TIMESTAMPTZ '2024-01-01 00:00:00+02' + to_microseconds(n)",
        "make_timestamp_ns(n)",
        "(TIMESTAMP '2024-01-01' + to_seconds(n))::TIMESTAMP_S",
        "TIME '10:00' + to_minutes(n)",
        "n::VARCHAR::ENUM('2', '1', '0')",
        "md5(n::VARCHAR)::UUID",
        "encode(n::VARCHAR)",
        "{'a': [n]}",
    ],
)
def test_keys_of_any_type(con, key, tmp_path):
    source = f"SELECT x0, {key} AS key FROM (SELECT *, nullif(id % 4, 3) AS n FROM t)"
    assert_predicts_the_fit(con, "kmeans", source, k=2, columns="x0", partition_by="key")
    type_ = str(con.sql("SELECT key FROM m").types[0])
    assert not any(word in type_ for word in ("ENUM", "HUGE", "UINT", "UBIG", "UUID", "_NS"))
    con.sql("FROM m").write_parquet(str(tmp_path / "m.parquet"))
    assert predict(con, source, str(tmp_path / "m.parquet"))["cluster"] == predict(con, source)["cluster"]


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        ("2::BIGINT", "2::UTINYINT"),
        ("2::INT", "2::DOUBLE"),
        ("2::INT", "2::HUGEINT"),
        ("0.10::DECIMAL(5, 2)", "0.1::DOUBLE"),
        ("'2'", "2"),
        ("'a'::ENUM('a')", "'a'"),
        ("DATE '2024-01-02'", "TIMESTAMP_NS '2024-01-02'"),
    ],
)
def test_a_key_may_change_its_type(con, fitted, given):
    fit(con, "kmeans", f"SELECT 1.0 AS x, {fitted} AS g", k=1, partition_by="g")
    assert predict(con, f"SELECT 1.0 AS x, {given} AS g")["cluster"] == [0]


@pytest.mark.parametrize("collation", ["NOCASE", "NOACCENT", "NFC"])
def test_keys_match_under_the_sources_collation(con, collation):
    spellings = "['é', 'É', 'e', 'e' || chr(769), 'x', NULL]"
    con.execute(f"CREATE OR REPLACE TABLE c (x0 DOUBLE, key VARCHAR COLLATE {collation})")
    con.execute(f"INSERT INTO c SELECT x0, {spellings}[id % 6 + 1] FROM t")
    assert_predicts_the_fit(con, "kmeans", "c", k=2, tol=0, partition_by="key")
    assert call(con, "kmeans", "c", k=2, init="m")["cluster"] == predict(con, "c")["cluster"]


def test_integer_keys_around_the_known_ones(con):
    fit(con, "kmeans", "SELECT 1.0 AS x, unnest([5, 7]) AS g", k=1, partition_by="g")
    new = f"SELECT 1.0 AS x, unnest([{-(2**63)}, 4, 5, 6, 7, 8, {2**63 - 1}])::BIGINT AS g"
    assert predict(con, new)["cluster"] == [None, None, 0, None, 0, None, None]


def test_a_key_that_cannot_be_compared(con):
    fit(con, "kmeans", "SELECT 1.0 AS x, 2 AS g", k=1, partition_by="g")
    with pytest.raises(duckdb.Error, match="'g' is of type VARCHAR, but the model was fitted on INTEGER"):
        predict(con, "SELECT 1.0 AS x, 'two' AS g")


def test_only_types_that_spark_keeps(con):
    assert not any(
        word in str(con.sql("FROM good").types) for word in ("ENUM", "HUGE", "UINT", "MAP", "JSON")
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("FROM good WHERE cluster <> 2", "damaged: its rows do not match"),
        ("FROM good WHERE cluster <> 0", "damaged: its rows do not match"),
        ("FROM good WHERE g = 'north'", "damaged: its rows do not match"),
        ("FROM good UNION ALL FROM good", "damaged: its rows do not match"),
        ("FROM good UNION ALL (FROM good WHERE cluster = 1 LIMIT 1)", "damaged: its rows do not match"),
        ("SELECT * REPLACE (2 - cluster AS cluster) FROM good", "damaged"),
        ("SELECT * REPLACE (nullif(cluster, 1) AS cluster) FROM good", "damaged"),
        ("SELECT * REPLACE (size + 1 AS size) FROM good", "damaged"),
        ("SELECT * REPLACE (upper(g) AS g) FROM good", "damaged"),
        ("SELECT * REPLACE ('birch' AS method) FROM good", "damaged"),
        ("SELECT * REPLACE (struct_update(center, x0 := 1.0) AS center) FROM good", "damaged"),
        ("SELECT * REPLACE (struct_update(state, points := state.points[2:]) AS state) FROM good", "damaged"),
        (
            "SELECT * REPLACE (struct_update(state, points := state.points::FLOAT[]) AS state) FROM good",
            "damaged",
        ),
        (
            "SELECT * REPLACE (struct_update(signature, scale := {none: true}) AS signature) FROM good",
            "damaged",
        ),
        ("SELECT * REPLACE (NULL AS state) FROM good", "damaged"),
        ("SELECT * REPLACE ('x' AS state) FROM good", "damaged"),
        ("SELECT * REPLACE (NULL AS checksum) FROM good", "damaged"),
        ("SELECT COLUMNS(*)::VARCHAR FROM good", "damaged, or newer.*as Parquet"),
        ("SELECT * EXCLUDE (state) FROM good", "damaged, or newer.*no column 'state'"),
        ("SELECT * EXCLUDE (g) FROM good", "damaged, or newer.*no column 'g'"),
        ("FROM good UNION ALL FROM other", "rows of 2 different models"),
        ("FROM good UNION ALL BY NAME FROM unlike", "two models are mixed"),
        ("SELECT * REPLACE (3 AS format_version) FROM good", "in format 3.*Upgrade dbclust"),
        ("SELECT 3 AS format_version", "newer than format 2.*upgrade dbclust"),
        ("FROM good LIMIT 0", "the model has no rows"),
        ("FROM cluster_model('FROM t LIMIT 0', 'kmeans', 2, columns := 'x0')", "the model has no rows"),
        ("t", "that is not a model"),
    ],
)
def test_a_damaged_or_newer_model(con, model, message):
    with pytest.raises(duckdb.Error, match=f"cluster_predict: .*{message}"):
        predict(con, model=model)


def test_a_model_loads_without_an_engine(con):
    table = con.sql("FROM good ORDER BY size").to_arrow_table()
    model = pickle.loads(pickle.dumps(load_model(pa.concat_tables([table[4:], table[:4]]))))
    assert set(model.groups) == {("north",), ("south",), ("it's",), (None,), ("tiny",), ("weightless",)}
    assert model.parts[0].settings.options["k"] == 3


def test_a_tree_that_leads_nowhere_is_refused_even_with_its_checksum(con):
    fit(con, "bisecting_kmeans", k=3, columns="x0")
    signature = load_model(con.sql("FROM m").to_arrow_table()).signature
    points = "state.points[:-6] || list_transform(state.points[-5:], lambda child: child * 100)"
    table = con.sql(f"SELECT * REPLACE (struct_update(state, points := {points}) AS state) FROM m")
    columns = {
        name: column.combine_chunks() for name in table.columns for column in [table.to_arrow_table()[name]]
    }
    columns["checksum"] = np.repeat(checksum(signature, columns), 3)
    with pytest.raises(DataError, match="its state is not that of a fit"):
        load_model(pa.table(columns)).parts[0].predictor()


def test_another_engine_builds_the_same_model(con):
    source = con.sql("SELECT x0, [x1, x1] AS e, colour, g FROM t").to_arrow_table().combine_chunks()
    options = {"k": 3, "columns": ["x0", "e", "colour"], "partition_by": "g"}
    schema = [("x0", "DOUBLE"), ("e", "DOUBLE[]"), ("colour", "VARCHAR"), ("g", "VARCHAR")]
    arguments = {"source": "t", "method": "kmeans", **options}
    request = read_request(
        json.dumps({"function": "cluster_model", "arguments": arguments, "schemas": {"source": schema}})
    )
    x0, e, colour, g = (column.chunk(0) for column in source.columns)
    groups = g.dictionary_encode(null_encoding="encode")
    collector = RowCollector(request.selection, len(g))
    collector.add(np.arange(len(g)), [pa.StructArray.from_arrays([x0], ["x0"]), e, colour, groups.indices])
    rows = fit_model(request, collector.rows())
    table = model_table(
        Signature.of(request.call, request.selection), rows, [groups.dictionary.take(rows["group_row"])]
    )

    con.register("source", source)
    fit(con, "kmeans", "source", **options)
    assert con.from_arrow(table).order("g, cluster").fetchall() == con.sql("FROM m").fetchall()
