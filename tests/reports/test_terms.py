import math
from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import dbclust
from tests.helpers import call
from tests.reports.term_texts import LANGUAGES, messages


def terms_of(con, source="t", **options):
    return call(con, "cluster_terms", source, **{"text": "text"} | options)


def test_each_subject_is_found_in_any_script_and_each_group_apart(con):
    tables = [pa.table(messages(language) | {"language": [language] * 48}) for language in LANGUAGES]
    con.register("t", pa.concat_tables(tables))
    found = terms_of(con, partition_by="language")
    assert list(found) == ["language", "cluster", "name", "terms", "examples", "size"]
    assert found["name"] == [subject for language in sorted(LANGUAGES) for subject in LANGUAGES[language][0]]
    for name, terms, examples in zip(found["name"], found["terms"], found["examples"], strict=True):
        assert terms[0] == name and len(set(examples)) == 3 and all(name in text for text in examples)


def random_texts(count):
    """Each word is followed by a sign, so there are no phrases."""
    random = np.random.default_rng(0)
    labels, chances = random.integers(-1, 4, count), random.dirichlet(np.full(60, 0.3), 5)
    words = [[f"w{word}" for word in random.choice(60, 5, p=chances[label])] for label in labels]
    return labels, words, random.integers(0, 4, count)


def test_terms_rank_as_the_definition_says(con):
    labels, words, weights = random_texts(600)
    con.register(
        "t", pa.table({"cluster": labels, "text": ["; ".join(own).upper() for own in words], "w": weights})
    )
    found = terms_of(con, weight="w", max_terms=6)
    assert found["cluster"] == [0, 1, 2, 3]
    for cluster, terms, size in zip(found["cluster"], found["terms"], found["size"], strict=True):
        own, others, rest = Counter(), Counter(), weights.sum() - size
        for row, text in enumerate(words):
            (own if labels[row] == cluster else others).update(dict.fromkeys([*text, ";"], weights[row]))
        stretch = max(1, (own.total() / size) / (others.total() / rest))
        shares = [(n / size, (stretch * others[w] + n / 20) / (rest + size / 20), w) for w, n in own.items()]
        marking = [(p, q, word) for p, q, word in shares if p and p >= 1.5 * q]
        scores = {word: p * math.log(p / q) - p + q for p, q, word in marking}
        assert size == weights[labels == cluster].sum()
        assert terms == sorted(scores, key=scores.get, reverse=True)[:6]


def test_weights_are_copies_and_row_order_has_no_say(con):
    labels, words, weights = random_texts(300)
    con.register("t", pa.table({"cluster": labels, "text": [" ".join(own) for own in words], "w": weights}))
    con.execute(
        "CREATE TABLE many AS SELECT t.* FROM t, range(w * 512) r(i) ORDER BY hash(i, text)"
    ).fetchall()
    expected, tiny = terms_of(con, "many"), terms_of(con, "SELECT *, w / 4096 AS part FROM t", weight="part")
    assert terms_of(con, "SELECT *, w * 512 AS copies FROM t", weight="copies") == expected
    assert tiny | {"size": expected["size"]} == expected


def test_text_stays_text_and_gaps_are_harmless(con):
    odd = "It’s '); DROP TABLE t; -- $x {0} \\1 <b>Café</b>"
    rows = [
        ("a", odd),
        ("a", "it's CAFE\u0301"),
        ("b", "plain"),
        ("b", None),
        ("c", None),
        ("d", "?!"),
        (None, "x"),
    ]
    con.register("t", pa.table(dict(zip(('my "label"', "$the text"), zip(*rows, strict=True), strict=True))))
    found = terms_of(con, text="$the text", output='my "label"')
    assert set(found["terms"][0][:2]) == {"it's", "café"} and odd in found["examples"][0]
    assert found["name"][1:] == ["plain", None, None] and found["terms"][2:] == [[], []]
    assert found["examples"][1:] == [["plain"], [], ["?!"]] and found["size"] == [2, 2, 1, 1]
    assert terms_of(con, "SELECT 0 AS cluster, 'a' AS text LIMIT 0")["name"] == []


def test_links_and_the_small_words_of_longer_texts_are_no_terms(con):
    links = ["https://t.co/Ab1", "bit.ly/x", "www.shop.com", "&amp;"]
    long = [f"tax to {'a b c d'.replace(' ', f'{i} ')} {links[i % 4]}" for i in range(40)]
    short = [f"golf {'to' if i % 2 else i}" for i in range(400)]
    con.register("t", pa.table({"cluster": [0] * 40 + [1] * 400, "text": long + short}))
    terms = terms_of(con, max_terms=100)["terms"][0]
    assert terms[0] == "tax" and not {"to", "https", "co", "ly", "www", "com", "amp"} & set(terms)


def test_it_takes_the_fits_groups_and_a_frame(con):
    table = pa.table(messages("english")).rename_columns(["x", "text"])
    con.register("t", table)
    found = terms_of(con, "FROM kmeans('SELECT * FROM t, range(2) r(part)', 3, partition_by := 'part')")
    assert found["part"] == [0, 0, 0, 1, 1, 1]
    named = dbclust.cluster(table, "cluster_terms", text="text", output="x", connection=con)
    assert [row[1] for row in named.fetchall()] == list(LANGUAGES["english"][0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "w"}, "it must be text"),
        ({"text": None}, "text is required"),
        ({"weight": "w"}, "cannot be negative"),
        ({"weight": "text"}, "weight"),
    ],
)
def test_refusals(con, options, message):
    with pytest.raises(duckdb.Error, match=f"cluster_terms: .*{message}"):
        terms_of(con, "SELECT 0 AS cluster, 'a' AS text, -1 AS w", **options)
