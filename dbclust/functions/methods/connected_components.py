from dataclasses import dataclass, replace

from dbclust.functions.declarations import (
    KEY,
    NEXT_NUMBER,
    OUTPUT,
    PAIRS,
    PARTITION_BY,
    PREVIOUS,
    WEIGHT,
    Method,
    Option,
    OverPairs,
)


@dataclass(frozen=True, kw_only=True)
class _WithoutFeatures(Method):
    @property
    def shared_options(self) -> tuple[Option, ...]:
        return PARTITION_BY, WEIGHT, OUTPUT, PREVIOUS, NEXT_NUMBER


FUNCTION = _WithoutFeatures(
    name="connected_components",
    summary="Puts rows in one cluster if a chain of the given pairs links them.",
    options=tuple(replace(option, required=True, goes_last=False) for option in (PAIRS, KEY)),
    over_pairs=OverPairs("dbclust.algorithms.hierarchy.components:connected_components", as_graph=False),
    example={"pairs": "SELECT min(x0), max(x0) FROM t", "key": "x0"},
)
