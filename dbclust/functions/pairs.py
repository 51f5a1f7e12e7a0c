"""What a call with `pairs` may not have."""

from collections.abc import Mapping
from typing import Any

from dbclust.functions.declarations import KEY, NEXT_NUMBER, NOISE_RULE, PAIRS, PREVIOUS, Function, Method
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

# Those that ask for no feature. `label` sets `exclude` itself.
_ALWAYS_TAKEN = (
    "source",
    PAIRS.name,
    KEY.name,
    "partition_by",
    "weight",
    "output",
    "exclude",
    NOISE_RULE.name,
    PREVIOUS.name,
    NEXT_NUMBER.name,
)


def check_pairs(method: Function, given: Mapping[str, Any]) -> None:
    """`given` are the options that have values. SQL sends a default as if it were given."""
    if not (isinstance(method, Method) and method.over_pairs and given.keys() & {PAIRS.name, KEY.name}):
        return
    if (PAIRS.name in given) != (KEY.name in given):
        raise ArgumentError(
            "pairs and key go together. Give both, as in pairs := 'SELECT a, b, distance FROM matches', "
            "key := 'id', where the source's column id holds the values of a and b."
        )
    taken = _ALWAYS_TAKEN + method.over_pairs.options
    changed = (
        option.name for option in method.all_options if given.get(option.name) not in (None, option.default)
    )
    if unused := [name for name in changed if name not in taken]:
        raise ArgumentError(
            f"with pairs, no distance is measured from the rows, so {' and '.join(unused)} would have no effect. "
            f"Leave {'them' if unused[1:] else 'it'} out, and compute what you need in the query of pairs."
        )
    for name in method.over_pairs.options:
        if given.get(name) == "auto":
            example = show(method.example.get(name, 5))
            raise ArgumentError(
                f"choosing {name} takes features, which a call with pairs does not read. Give a number, as in "
                f"{name} := {example}."
            )
