"""A model as a table of PostgreSQL's. Its structs are JSON there, and `signature` also says what their types are.

That is layout 1: {"layout": 1, "features": [[name, form], ...], "options": [[name, [word, ...]], ...]}. Lists keep
their order, which jsonb's objects do not. A number that JSON lacks, such as infinity, is text.
"""

import json
from collections.abc import Mapping
from typing import Any

from dbclust.engines.duckdb.templates import identifier, struct_of
from dbclust.engines.postgres.columns import Reading, reading
from dbclust.engines.postgres.relations import ServerRelation
from dbclust.engines.postgres.server import Server
from dbclust.functions.stored.cluster_model import STATE_TYPE
from dbclust.models.signature import OWN_COLUMNS, damaged
from dbclust.runtime.errors import DataError

LAYOUT = 1
_FORMS = {"number": "DOUBLE", "list": "DOUBLE[]", "text": "VARCHAR"}


def signature_json(types: Mapping[str, Any]) -> str:
    """From the DuckDB types of a model's columns."""
    forms = {type_: form for form, type_ in _FORMS.items()}
    features = [[name, forms[str(type_)]] for name, type_ in types["center"].children]
    options = [[name, [word for word, _ in words.children]] for name, words in types["signature"].children]
    return json.dumps({"layout": LAYOUT, "features": features, "options": options})


def model_readings(server: Server, model: ServerRelation) -> dict[str, Reading]:
    """Those that give the model back as `cluster_model` made it. DuckDB refuses a table that is none."""
    readings = {c.name: reading(c, is_key=c.name not in OWN_COLUMNS) for c in model.columns}
    if not {"center", "signature", "state"} <= readings.keys():
        return {name: own._replace(sent="") for name, own in readings.items()}
    signatures = server.rows(f"SELECT DISTINCT signature::text FROM {model.rows} LIMIT 2")
    if len(signatures) != 1:
        raise damaged("it mixes two models" if signatures else "it has no rows")
    center, signature = _read_signature(signatures[0][0])
    return readings | {
        "center": Reading(center, "center::text", f"?::JSON::{center}"),
        "signature": Reading("STRUCT", "", f"coalesce(?, {signature})"),
        "state": Reading(STATE_TYPE, "state::text", f"?::JSON::{STATE_TYPE}"),
    }


def _read_signature(text: str | None) -> tuple[str, str]:
    """The type of `center`, and the value of `signature`."""
    try:
        stored = json.loads(text or "")
        if stored["layout"] != LAYOUT:
            raise DataError(
                f"the model is stored in layout {stored['layout']}, which is newer. Upgrade dbclust."
            )
        fields = [f"{identifier(name)} {_FORMS[form]}" for name, form in stored["features"]]
        options = {name: struct_of(dict.fromkeys(words, "true")) for name, words in stored["options"]}
    except (ValueError, KeyError, TypeError):
        raise damaged("its signature cannot be read") from None
    return f"STRUCT({', '.join(fields)})", struct_of(options)
