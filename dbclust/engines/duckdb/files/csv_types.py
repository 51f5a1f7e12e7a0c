"""The query that reads surveyed CSV files, with the type of each column spelled out."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from dbclust.engines.common.csv_columns import Needs, blank_type, column_type
from dbclust.engines.duckdb.files.csv_layout import ONE_FILE
from dbclust.engines.duckdb.files.csv_survey import CsvContents
from dbclust.engines.duckdb.files.options import reader_call

# Without auto_detect these need no saying, and a refusal may show the query.
_DEFAULTS = (("delim", ","), ("quote", '"'), ("escape", '"'), ("comment", ""), ("skip", 0))


class CsvFiles(NamedTuple):
    """The files of one source, which all have the same columns. Only a glob's have hive partitions."""

    surveys: Sequence[CsvContents]
    is_glob: bool

    def types(self, needs: Needs) -> dict[str, str]:
        fullest = max(self.surveys, key=lambda survey: survey.rows)
        return {
            name: column_type(
                {type_ for survey in self.surveys for type_ in survey.found[name]},
                fullest.layout.guessed[name],
                needs.types.get(name.lower()),
                blank_type(needs, sum(survey.rows for survey in self.surveys)),
            )
            for name in self.surveys[0].found
        }

    def query(self, types: Mapping[str, str]) -> str:
        """Neighbouring files that are laid out alike share a reader."""
        readers = []
        for options, alike in groupby(self.surveys, lambda survey: self._options(survey, types)):
            paths = [survey.path for survey in alike]
            readers.append("FROM " + reader_call("read_csv", paths if self.is_glob else paths[0], options))
        return " UNION ALL BY NAME ".join(readers)

    def _options(self, survey: CsvContents, types: Mapping[str, str]) -> dict[str, object]:
        has_times = any(type_.startswith(("DATE", "TIMESTAMP")) for type_ in types.values())
        options = {**survey.layout.options, **(survey.layout.formats if has_times else {})}
        options = {name: value for name, value in options.items() if (name, value) not in _DEFAULTS}
        columns = {name: types[name] for name in survey.found}
        return options | (ONE_FILE if "=" in survey.path and not self.is_glob else {}) | {"columns": columns}
