import duckdb
import pytest


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("'kmeans', k := 'x'", "k must be a whole number from 1 up, or 'auto', not 'x'"),
        ("'gaussian_mixture', k := 20000", "k must be a whole number from 1 to 10,000, or 'auto', not 20000"),
        ("'agnes', cut := -1", "cut must be a finite number from 0 up, not -1"),
        ("'optics', cut := 0", "cut must be a finite number above 0"),
    ],
)
def test_an_option_of_several_methods_states_one_range(con, options, message):
    with pytest.raises(duckdb.InvalidInputException, match=message):
        con.sql(f"FROM cluster_model('SELECT 1.5 AS x', {options})")
