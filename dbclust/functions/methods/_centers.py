"""What the declarations of the centre-based methods share."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from dbclust.functions.declarations import Option, Output
from dbclust.functions.options import Choice, Either, Kind, Relation, cluster_count
from dbclust.runtime.errors import ArgumentError

MOST_CLUSTERS = 2**31 - 1

K = Option("k", cluster_count(MOST_CLUSTERS), "How many clusters to make.", required=True)
DISTANCE = Output("distance", "DOUBLE", "The distance to the cluster's centre.")


@dataclass(frozen=True)
class CenterList(Kind):
    """Centres in the user's units. With one feature, each may be a plain number."""

    in_feature_space = True

    def allowed(self) -> str:
        return "a list of centres of equal length, such as [[0, 0], [5, 5]]"

    def read(self, value: Any) -> list[list[float]] | None:
        if not isinstance(value, list):
            return None
        centers = [center if isinstance(center, list) else [center] for center in value]
        numbers = list(chain.from_iterable(centers))  # map() keeps the loops quick for centres of embeddings
        finite = set(map(type, numbers)) <= {int, float} and all(map(math.isfinite, numbers))
        if not (numbers and finite and len(set(map(len, centers))) == 1):
            return None
        return [list(map(float, center)) for center in centers]


_SEEDINGS = Choice(("k-means++", "random", "random_partition"))


@dataclass(frozen=True)
class StoredModel(Relation):
    """Any text but a misspelt way of seeding, which deserves a better error than that there is no such table."""

    meaning: str = "a stored model's name"

    def read(self, value: Any) -> str | None:
        name = super().read(value)
        return None if name and difflib.get_close_matches(name.lower(), _SEEDINGS.words, 1, 0.8) else name


START = Either((_SEEDINGS, CenterList()))
START_OR_MODEL = Either((*START.kinds, StoredModel()))


def check_start(options: Mapping[str, Any]) -> None:
    if options["k"] == "auto" and options["init"] not in _SEEDINGS.words:
        raise ArgumentError(
            "the centres in init settle k, so it cannot be 'auto'. Give their count, or no init."
        )


def check_center_count(options: Mapping[str, Any]) -> None:
    check_start(options)
    init, k = options["init"], options["k"]
    if isinstance(init, list) and len(init) != k:
        raise ArgumentError(
            f"init lists {len(init)} centres, but k is {k}. Give one centre for each cluster."
        )
