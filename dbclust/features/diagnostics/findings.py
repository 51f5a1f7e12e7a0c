"""What is doubtful about a table, each with its remedy as data, and the refusal that lists them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dbclust.features.schema import SourceColumn
from dbclust.functions.calls import Call
from dbclust.functions.spelling import BEFORE_THE_CALL, Cast, spell_call
from dbclust.runtime.errors import ArgumentError, DataError, DbclustError


@dataclass(frozen=True)
class Remedy:
    """A change to a call: options to set, columns to add to `exclude` and `include`, and casts in the source."""

    options: Mapping[str, Any] = field(default_factory=dict)
    exclude: Sequence[str] = ()
    include: Sequence[str] = ()
    casts: Mapping[str, Cast] = field(default_factory=dict)

    def arguments(self, call: Call) -> dict[str, Any]:
        """The options that change, with the names that the call gives already. See `cast_query` for the casts."""
        lists = {"exclude": self.exclude, "include": self.include}
        extended = {option: [*(call[option] or ()), *names] for option, names in lists.items() if names}
        return extended | dict(self.options)


class Finding(NamedTuple):
    """message: what was found, and the ways out. remedy: the one that we suggest, if one is known.

    from_rows: whether it took the rows to see it, and not just names and types.
    """

    columns: Sequence[SourceColumn]
    message: str
    remedy: Remedy | None
    from_rows: bool = True


def merge_remedies(findings: Iterable[Finding]) -> Remedy:
    remedies = [finding.remedy for finding in findings if finding.remedy is not None]
    options = {name: value for remedy in remedies for name, value in remedy.options.items()}
    exclude = [name for remedy in remedies for name in remedy.exclude]
    include = [name for remedy in remedies for name in remedy.include]
    casts = {name: cast for remedy in remedies for name, cast in remedy.casts.items() if name not in exclude}
    return Remedy(options, [] if "columns" in options else exclude, include, casts)


def refusal(call: Call, findings: Sequence[Finding]) -> DbclustError:
    message = findings[0].message
    if findings[1:]:
        listed = "".join(f"\n- {finding.message}" for finding in findings)
        message = f"clustering this table as it is would be a guess, for {len(findings)} reasons.{listed}"
    if all(finding.remedy is not None for finding in findings):
        remedy = merge_remedies(findings)
        # An index was built for the features as they were. Leaving it out changes no label.
        arguments = {**call.arguments, **remedy.arguments(call), "index": None}
        message += BEFORE_THE_CALL + spell_call(call.function, arguments, call.caller, remedy.casts)
    return (DataError if all(finding.from_rows for finding in findings) else ArgumentError)(message)
