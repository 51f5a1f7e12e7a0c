"""The types in which a model stores its groups' keys, and in which a source's keys compare with them."""

import re

from dbclust.features.schema import NUMBERS, Schema, SourceColumn
from dbclust.models.signature import find_column, other_type, signature_in

# The types that a group's key is stored as, since Parquet and Spark keep them. Any other becomes text.
_STORED_AS = {
    r"BOOLEAN|(TINY|SMALL|BIG)INT|INTEGER|FLOAT|DOUBLE|DECIMAL.*|DATE|TIMESTAMP( WITH TIME ZONE)?|BLOB": None,
    r"U(TINY|SMALL)INT|UINTEGER": "BIGINT",
    r"UBIGINT": "DECIMAL(20, 0)",
    r"TIMESTAMP_M?S": "TIMESTAMP",
    r".*": "VARCHAR",
}


def key_casts(source: Schema, model: Schema) -> list[tuple[SourceColumn, str | None]]:
    """The source's group columns, each with the type, if any, in which its values compare with the model's keys."""
    signature = signature_in(model)
    casts: list[tuple[SourceColumn, str | None]] = []
    for name, stored_name in zip(signature.partition_by, signature.key_columns, strict=True):
        column = find_column(source, name, "to tell its groups apart")
        stored = model.find(stored_name, "model")
        type_ = stored_type(stored)
        if type_ == stored_type(column) or type_ == "VARCHAR":
            casts.append((column, type_))
        elif column.kind in NUMBERS and stored.kind in NUMBERS:
            is_huge = stored_type(column) == "VARCHAR"
            casts.append((column, "DECIMAL(38, 0)" if is_huge else None))
        elif all(each.type.startswith(("DATE", "TIMESTAMP")) for each in (column, stored)):
            casts.append((column, "TIMESTAMP" if type_ == "DATE" else type_))
        else:
            raise other_type(column, stored.type)
    return casts


def stored_type(key: SourceColumn) -> str:
    found = next(type_ for form, type_ in _STORED_AS.items() if re.fullmatch(form, key.type, re.DOTALL))
    return found or key.type
