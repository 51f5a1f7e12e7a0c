"""A table with a little of everything, and the checks that the tests of explanations share."""

import pytest

from tests.helpers import call

CUSTOMERS = """
CREATE OR REPLACE TABLE t AS
WITH drawn AS (
    SELECT i, hash(i || 'u') % 1000 / 1000 AS u, hash(i || 'v') % 1000 / 1000 AS v,
        hash(i || 'w') % 1000 / 1000 AS w, (hash(i || 'kind') % 4)::INTEGER AS kind
    FROM range({rows}) AS steps(i)
)
SELECT
    i AS id,
    CASE WHEN i % 11 > 0 THEN 1000 * u + 400 * (kind = 0)::INTEGER END AS income,
    (20 + 40 * v + 15 * (kind = 1)::INTEGER)::INTEGER AS age,
    CASE WHEN i % 13 > 0 THEN if(kind = 2 OR w > 0.9, 'own', if(u < 0.3, 'other', 'rent')) END AS home,
    'town ' || CASE WHEN kind = 3 AND w < 0.5 THEN 7 ELSE hash(i || 'town') % 3000 END AS town,
    DATE '2020-01-01' + (900 * w + 500 * (kind = 3)::INTEGER)::INTEGER AS joined,
    kind = 1 AND u < 0.8 AS member,
    md5(i::VARCHAR) AS note,
    CASE WHEN i % 5 > 0 THEN [u, v] END AS embedding,
    CASE WHEN i % 3 > 0 THEN ['north', 'south'][i % 3] END AS region,
    hash(i || 'copies') % 4 AS copies,
    CASE WHEN i % 17 = 0 THEN NULL WHEN i % 19 = 0 THEN -1 ELSE kind END AS cluster
FROM drawn
"""


def rows_of(con, function, source="t", **options):
    columns = call(con, function, source, **options)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def assert_rules_are_true(con, rules, label="cluster", weight="1", group=None):
    """Their precision and recall are what running them gives."""
    assert rules
    for rule in rules:
        within = f"AND {group} IS NOT DISTINCT FROM $group" if group else ""
        [(found, matched, size)] = con.execute(
            f"""SELECT sum({weight}) FILTER (({rule["rule"]}) AND {label} = $label),
                sum({weight}) FILTER ({rule["rule"]}), sum({weight}) FILTER ({label} = $label)
            FROM t WHERE {label} IS NOT NULL {within}""",
            {"label": rule[label], **({"group": rule[group]} if group else {})},
        ).fetchall()
        expected = found / matched, found / size, 2 * found / (size + matched), size
        assert (rule["precision"], rule["recall"], rule["f1"], rule["size"]) == pytest.approx(
            expected, 1e-12
        ), rule
