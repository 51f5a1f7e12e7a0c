import numpy as np
import pyarrow as pa
import pytest

import dbclust
from tests.reports.term_texts import LANGUAGES, messages

NAMES = LANGUAGES["english"][0]


@pytest.fixture
def topics(con):
    rows = messages("english")
    vectors = np.eye(4)[rows["cluster"]] + np.random.default_rng(0).normal(0, 0.05, (48, 4))
    con.register(
        "t", pa.table(rows | {"embedding": vectors.tolist(), "x": vectors[:, 0], "y": vectors[:, 1]})
    )
    return con


def names_in(figure):
    figure.draw_without_rendering()
    return sorted(text.get_text() for text in figure.axes[0].texts)


def test_free_text_beside_an_embedding_names_the_clusters(topics):
    assert names_in(dbclust.plot(topics.sql("SELECT * EXCLUDE (x, y) FROM t"))) == sorted(NAMES)
    assert names_in(dbclust.plot(topics.sql("SELECT * EXCLUDE (x, y) FROM t"), "scatter")) == []


@pytest.mark.slow
def test_other_rows_are_named_on_request(topics):
    rows = topics.sql("SELECT x, y, text, CASE WHEN cluster > 0 THEN cluster END AS cluster FROM t")
    assert names_in(dbclust.plot(rows)) == []
    assert (
        names_in(dbclust.plot(rows, text="text"))
        == names_in(dbclust.plot(rows, "topics"))
        == sorted(NAMES[1:])
    )
    with pytest.raises(dbclust.ArgumentError, match="needs a column of text"):
        dbclust.plot(topics.sql("SELECT x, y, cluster FROM t"), "topics")


def test_the_terms_are_drawn_as_bars(topics):
    axes = dbclust.plot(topics.sql("FROM cluster_terms('t', 'text')")).axes[0]
    assert [text.get_text() for text in axes.get_yticklabels()] == [
        f"{n}: {name}" for n, name in enumerate(NAMES)
    ]
    assert [bar.get_width() for bar in axes.patches] == [16] * 3
