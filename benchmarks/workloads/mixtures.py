"""`gaussian_mixture` beside scikit-learn, and `kmeans` on numbers and categories beside k-prototypes."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks import data
from benchmarks.data import Matrix
from benchmarks.workload import Options, Peer, Workload, by_group
from dbclust.algorithms.mixture.method import fit_mixtures
from dbclust.algorithms.mixture.posterior import posterior
from dbclust.algorithms.primitives.points import Points

DEFAULTS = {"k": 20, "covariance": "full"}
ROUNDS = {**DEFAULTS, "max_iter": 20, "tol": 0}


def _fitted(values: Matrix, k: int, covariance: str, **limits: Any) -> tuple[Any, Any]:
    from sklearn.mixture import GaussianMixture

    model = GaussianMixture(k, covariance_type=covariance, random_state=0, **limits)
    with warnings.catch_warnings(action="ignore"):  # that 20 rounds did not converge
        return model, model.fit_predict(values)


def unrounded(values: Matrix) -> Matrix:
    """Each value moved at random within its column's step, so that a spike on a repeated value earns nothing."""
    steps = [np.median(np.diff(np.unique(column))) for column in values.T]
    return values + np.random.default_rng(0).uniform(-0.5, 0.5, values.shape) * steps


def beside_scikit_learn(name: str, own: Options, target: float) -> Workload:
    models = []

    def fit(values: Matrix) -> Any:
        model, labels = _fitted(values, **own)
        models.append(model)
        return labels

    def check(ours: pa.Table, _options: Options, peer_labels: Any) -> str:
        values = data.matrix(ours)
        mixture, moved = fit_mixtures(Points.of(values), **own).mixtures, unrounded(values)
        assert np.array_equal(posterior(Points.of(values), mixture).probability, ours["cluster_probability"])
        as_given, spread = (
            posterior(Points.of(v), mixture, True).log_densities.mean() for v in (values, moved)
        )
        note = f"log-likelihood a row {as_given:.3f}, unrounded {spread:.3f}"
        if peer_labels is not None:
            theirs = models[-1].score(moved)
            note += f"; the peer's {models[-1].score(values):.3f}, {theirs:.3f}"
            assert spread >= theirs - 1e-3, note
        return note

    def arguments(source: pa.Table) -> Options:
        return own | {"columns": source.column_names}

    return Workload(
        name, "gaussian_mixture", 500_000, 8, arguments, lambda _: [Peer("scikit-learn", fit)], check, target
    )


def _in_a_group(values: Matrix) -> Any:
    return _fitted(values, 3, "full")[1] if len(values) > 3 else 0


def _check_groups(ours: pa.Table, options: Options, _peer_labels: Any) -> None:
    counts = ours.group_by("part").aggregate([("cluster", "count_distinct")])["cluster_count_distinct"]
    assert set(counts.to_pylist()) == {options["k"]}


NUMBERS, TEXTS, SEGMENTS = 6, 4, 8


def customers(values: Matrix) -> pa.Table:
    """The numbers, and four texts of 3 to 9 values that mostly follow them."""
    table, count, random = data.table(values), len(values), np.random.default_rng(0)
    ranks = values.argsort(axis=0).argsort(axis=0)
    for text in range(TEXTS):
        kinds = 3 + 2 * text
        codes = np.where(
            random.random(count) < 0.7, ranks[:, text] * kinds // count, random.integers(kinds, size=count)
        )
        table = table.append_column(f"text{text}", pa.array([f"kind {code}" for code in codes]))
    return table


def _k_prototypes(frame: Any) -> Any:
    """One start, where it would make ten."""
    from kmodes.kprototypes import KPrototypes

    numbers = frame.iloc[:, :NUMBERS]
    frame = ((numbers - numbers.mean()) / numbers.std()).join(frame.iloc[:, NUMBERS:])
    texts = list(range(NUMBERS, NUMBERS + TEXTS))
    return KPrototypes(SEGMENTS, n_init=1, random_state=0).fit_predict(frame, categorical=texts)


def _check_segments(ours: pa.Table, _options: Options, peer_labels: Any) -> str:
    """By the peer's own cost: squared standardised distances to the means, and 1/2 for each text that is no mode."""
    frame = ours.to_pandas()
    numbers = frame.iloc[:, :NUMBERS]
    numbers = (numbers - numbers.mean()) / numbers.std()

    def cost(labels: Any) -> float:
        squares = np.square(numbers - numbers.groupby(labels).transform("mean")).to_numpy().sum()
        modes = (
            frame[f"text{text}"].groupby(labels).value_counts().groupby(level=0).max()
            for text in range(TEXTS)
        )
        return float(squares + sum(len(frame) - counts.sum() for counts in modes) / 2)

    assert frame["cluster"].nunique() == SEGMENTS
    if peer_labels is None:
        return f"cost {cost(frame['cluster'].to_numpy()):.5g}"
    ratio = cost(frame["cluster"].to_numpy()) / cost(peer_labels)
    assert ratio <= 1.05, ratio
    return f"cost {ratio:.3f} of the peer's"


WORKLOADS = [
    beside_scikit_learn("mixture-rounds", ROUNDS, 15),
    beside_scikit_learn("mixture-default", DEFAULTS, 5),
    Workload(
        name="mixture-groups",
        function="gaussian_mixture",
        rows=10_000 * data.GROUP_ROWS,
        dimensions=2,
        table=data.in_groups,
        arguments=lambda _: {"k": 3, "covariance": "full", "partition_by": "part", "columns": ["x0", "x1"]},
        peers=lambda _: [by_group("scikit-learn", _in_a_group)],
        check=_check_groups,
        target=30,
    ),
    Workload(
        name="kmeans-categories",
        function="kmeans",
        rows=20_000,
        dimensions=NUMBERS,
        table=customers,
        arguments=lambda table: {"k": SEGMENTS, "include": table.column_names[NUMBERS:], "scale": "standard"},
        peers=lambda _: [Peer("kmodes' k-prototypes", _k_prototypes, dtype=None)],
        check=_check_segments,
        target=100,
    ),
]
