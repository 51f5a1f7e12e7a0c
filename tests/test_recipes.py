"""Each recipe finds what its page says it finds."""

import pytest

from tests.test_docs import ROOT, check_page


@pytest.fixture(scope="module")
def ask():
    """Runs a query on the tables that the page leaves behind."""
    names = {}
    check_page(ROOT / "docs" / "recipes.md", names)
    with names["con"] as con:
        yield lambda query: con.sql(query).fetchall()


def test_every_applicant_gets_a_segment_whose_name_fits(ask):
    assert ask("SELECT count(cluster) FROM (FROM segmented UNION ALL FROM scored)") == [(4454,)]
    leaders = "arg_max(name, center.Age), arg_min(name, center.Age), "
    leaders += "arg_max(name, center.Price), arg_max(name, center.Debt)"
    assert ask(f"SELECT {leaders} FROM segments") == [("settled", "young singles", "big buyers", "in debt")]


def test_the_refit_keeps_the_segments_numbers(ask):
    [(share,)] = ask(
        "SELECT avg((cluster = previous_cluster)::INTEGER) FROM cluster_predict('scored', 'refitted')"
    )
    assert share > 0.9
    assert ask("SELECT cluster, name FROM refitted") == ask("SELECT cluster, name FROM segments")
    assert ask("SELECT bool_or(drifted) FROM cluster_drift('scored', 'segments')") == [(False,)]
    assert ask("SELECT sum(size) FROM refitted") == [(4454,)]


def test_the_impossible_wind_ranks_far_above_the_storms(ask):
    assert ask("SELECT count(*) FROM checked") == [(26_115,)]
    ranked = ask("SELECT round(wind_speed), round(outlier_score, 1) FROM checked ORDER BY 2 DESC LIMIT 3")
    assert ranked == [(1048, 147.7), (43, 2.2), (40, 2.0)]
    is_gap = "(outlier_score IS NULL) = (temp + dewp + wind_speed IS NULL)"
    assert ask(f"SELECT bool_and({is_gap}) FROM checked") == [(True,)]


def test_topics_are_named_by_their_titles(ask):
    named = ask("SELECT terms, examples[1] FROM cluster_terms('topics', 'title')")
    assert len(named) > 30
    assert any({"scores", "test"} <= set(terms) for terms, _ in named)
    assert all(any(term.split()[0] in example.lower() for term in terms) for terms, example in named)


def test_spellings_of_one_business_are_merged(ask):
    merged = dict(ask("FROM merged"))
    assert len(merged) == 1618
    assert merged["HUMPYS GREAT ALASKA ALEHOUSE"] == "HUMPY'S GREAT ALASKAN ALEHOUSE"
    assert sum(name != usual for name, usual in merged.items()) == 8


def test_the_most_populous_areas_come_first(ask):
    towns, people = zip(*ask("SELECT largest_town, people FROM urban_areas ORDER BY cluster"), strict=True)
    assert {"Shanghai", "Shenzhen", "Tokyo"} <= set(towns[:5])
    assert list(people) == sorted(people, reverse=True)
    [(area,)] = ask("SELECT area FROM urban_areas WHERE largest_town = 'Tokyo'")
    assert 1_000e6 < area < 20_000e6


def test_territories_are_even_and_every_town_has_a_depot_in_reach(ask):
    people = [own for (own,) in ask("SELECT sum(population) FROM territories GROUP BY cluster")]
    assert len(people) == 8
    assert max(people) < 1.001 * min(people)
    [(depots, farthest)] = ask(
        "SELECT count(DISTINCT cluster), max(cluster_distance) FROM cluster_predict('german_towns', 'depots')"
    )
    assert depots <= 45
    assert farthest <= 60_000
