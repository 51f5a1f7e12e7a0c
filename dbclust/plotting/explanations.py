"""A profile as a heatmap in the user's units, and rules as bars."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from dbclust.algorithms.primitives.points import NOISE, Ints
from dbclust.engines.duckdb.connection import register
from dbclust.engines.duckdb.statements import call_sql
from dbclust.engines.duckdb.templates import identifier
from dbclust.features.schema import alias
from dbclust.functions.registry import find_function
from dbclust.plotting.results import Rows, read_rows
from dbclust.plotting.style import AS_TEXT, GREY, LINE, add_note, label_names, label_numbers, shorten

Fact = tuple[str, str | None]

_MOST_CLUSTERS = 12
_MOST_FACTS = 16
_MOST_OF_A_COLUMN = 4
_FEWEST_FACTS, _LEAST_CONTRAST = 6, 0.2
_LONGEST_LINE = 36
_FULL_COLOUR = 2.0  # standard deviations


def profile_of(rows: Rows, given: Mapping[str, Any]) -> Rows:
    """The profile of labelled rows. It is of all their columns, unless the options `given` to `plot` say otherwise."""
    named = ", ".join(f"{alias(column)} AS {identifier(column.name)}" for column in rows.schema.columns)
    options = {name: rows.call[name] for name in ("partition_by", "weight", "output")}
    options |= {name: given.get(name) for name in ("columns", "exclude")}
    register(rows.connection)
    call = call_sql(find_function("cluster_profile"), {"source": f"SELECT {named} FROM result", **options})
    return read_rows(rows.connection, rows.select(f"FROM {call}"), {})


class _Profile:
    """clusters: a row of each cluster that is shown. cells: by fact and by place among those, its row."""

    def __init__(self, rows: Rows) -> None:
        labels, self.contrasts = label_numbers(rows), rows.numbers("contrast")
        _, firsts = np.unique(labels, return_index=True)
        self.cluster_count = len(firsts)
        self.clusters = _largest(rows, firsts)
        shown = np.flatnonzero(np.isin(labels, labels[self.clusters]))
        shown = shown[np.lexsort((labels[shown], rows.numbers("rank")[shown]))]
        places = {label: place for place, label in enumerate(labels[self.clusters].tolist())}
        names, categories = (_texts(rows, name, shown) for name in ("column_name", "category"))
        self.cells: dict[Fact, dict[int, int]] = {}
        for row, name, category in zip(shown.tolist(), names, categories, strict=True):
            self.cells.setdefault((name, category), {})[places[labels[row]]] = row
        self.facts = self._telling_facts(rows)

    def _telling_facts(self, rows: Rows) -> list[Fact]:
        """Every cluster's first fact, then every cluster's second, and so on. A column's stay together."""
        overall = rows.numbers("overall")
        shares = {fact: overall[next(iter(cells.values()))] for fact, cells in self.cells.items()}
        by_column: dict[str, list[Fact]] = {}
        for fact in filter(lambda fact: not np.isnan(shares[fact]), self.cells):
            by_column.setdefault(fact[0], []).append(fact)
        for facts in by_column.values():
            if len(facts) == 2 and np.isclose(sum(map(shares.__getitem__, facts)), 1):
                facts.remove(max(facts, key=shares.__getitem__))  # it says what the rarer one does
            del facts[_MOST_OF_A_COLUMN:]
        kept = [fact for fact in self.cells if fact in by_column.get(fact[0], ())]
        is_weak = [
            (np.abs(self.contrasts[list(self.cells[f].values())]) < _LEAST_CONTRAST).all() for f in kept
        ]
        kept = [fact for place, fact in enumerate(kept) if place < _FEWEST_FACTS or not is_weak[place]]
        return [fact for facts in by_column.values() for fact in facts if fact in kept[:_MOST_FACTS]]


def _largest(rows: Rows, clusters: Ints) -> Ints:
    """In the order of their labels, with noise last."""
    kept = clusters[np.sort(np.argsort(-rows.numbers("size")[clusters], kind="stable")[:_MOST_CLUSTERS])]
    return kept[np.argsort(label_numbers(rows)[kept] == NOISE, kind="stable")]


def _texts(rows: Rows, name: str, places: Ints) -> list[Any]:
    texts: list[Any] = rows.table[alias(rows.schema.find(name, "the picture"))].take(places).to_pylist()
    return texts


def heatmap_size(rows: Rows) -> tuple[float, float]:
    """In inches, with room for the longest text in every cell."""
    profile = _Profile(rows)
    cells = np.array([row for fact in profile.facts for row in profile.cells[fact].values()], np.int64)
    longest = max((len(text or "") for text in _texts(rows, "value_text", cells)), default=0)
    captions = [line for fact in profile.facts for line in _caption(fact).split("\n")]
    margin = 0.6 + 0.09 * max(map(len, captions), default=0)
    width = max(3.2, margin) + max(1.1, 0.095 * longest) * (len(profile.clusters) + 1)
    return width, 1.7 + 0.38 * max(len(profile.facts), 3)


def _caption(fact: Fact) -> str:
    """On one line, or else with the category on a second."""
    parts = [shorten(part) for part in fact if part is not None]
    return (": " if sum(map(len, parts)) <= _LONGEST_LINE else ":\n").join(parts)


def draw_profile(axes: Axes, rows: Rows) -> None:
    """A column for each cluster and one for all rows. A cell has the value, and the contrast as its colour."""
    profile = _Profile(rows)
    if not profile.facts:
        return add_note(axes, "no column has a mean or a share")
    count = len(profile.clusters)
    contrasts = np.full((len(profile.facts), count + 1), np.nan)
    for line, fact in enumerate(profile.facts):
        places, own = list(profile.cells[fact]), np.array(list(profile.cells[fact].values()))
        contrasts[line, places] = profile.contrasts[own]
        texts = [*_texts(rows, "value_text", own), *_texts(rows, "overall_text", own[:1])]
        for place, text in zip([*places, count], texts, strict=True):
            colour = "white" if abs(contrasts[line, place]) > 0.6 * _FULL_COLOUR else "black"
            style = {"ha": "center", "va": "center", "fontsize": "small", "color": colour, **AS_TEXT}
            axes.text(place + 0.5, line + 0.5, text or "no value", **style)
    colours = colormaps["RdBu_r"].with_extremes(bad="white")
    scale = Normalize(-_FULL_COLOUR, _FULL_COLOUR)
    mesh = axes.pcolormesh(contrasts, cmap=colours, norm=scale, edgecolors="white", linewidth=1.5)
    axes.axvline(count, color="0.5", linewidth=0.8)
    _name_cells(axes, rows, profile)
    bar = axes.figure.colorbar(mesh, ax=axes, location="bottom", shrink=0.5, aspect=30, pad=0.03)
    bar.set_ticks([-_FULL_COLOUR, 0, _FULL_COLOUR], labels=["far lower", "like the rest", "far higher"])
    bar.ax.tick_params(labelsize="small", length=0)
    bar.ax.spines[:].set_visible(False)


def _name_cells(axes: Axes, rows: Rows, profile: _Profile) -> None:
    labels, sizes = label_numbers(rows), rows.numbers("size")
    total = sizes[np.unique(labels, return_index=True)[1]].sum()
    names = label_names(rows, labels, profile.clusters)
    names = [f"{shorten(rows.call['output'], 10)} {name}" if name.isdigit() else name for name in names]
    heads = [
        f"{textwrap.fill(name, 13)}\n{size:{',.0f' if size >= 100 else '.3g'}} ({size / total:.0%})"
        for name, size in zip([*names, "all"], [*sizes[profile.clusters], total], strict=True)
    ]
    axes.set_xticks(np.arange(len(heads)) + 0.5, heads, fontsize="small", **AS_TEXT)
    axes.set_yticks(np.arange(len(profile.facts)) + 0.5, list(map(_caption, profile.facts)), **AS_TEXT)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    if len(names) < profile.cluster_count:
        add_note(axes, f"the {len(names)} largest of {profile.cluster_count:,}")
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)


def rules_size(rows: Rows) -> tuple[float, float]:
    return 9.0, 1.2 + 0.6 * min(rows.count, _MOST_CLUSTERS)


def draw_rules(axes: Axes, rows: Rows) -> None:
    shown = _largest(rows, np.arange(rows.count))
    for shift, name, colour in ((-0.17, "precision", LINE), (0.17, "recall", GREY)):
        scores = np.nan_to_num(rows.numbers(name)[shown])
        bars = axes.barh(np.arange(len(shown)) + shift, scores, 0.34, color=colour, label=name)
        axes.bar_label(bars, [f"{score:.0%}" for score in scores], padding=2, fontsize="small")
    names = label_names(rows, label_numbers(rows), shown)
    rules = [
        shorten(f"{name}: {rule}", 170) for name, rule in zip(names, _texts(rows, "rule", shown), strict=True)
    ]
    axes.set_yticks(np.arange(len(shown)), [textwrap.fill(r, 64) for r in rules], fontsize="small", **AS_TEXT)
    axes.set(xlim=(0, 1.12), xticks=[])
    axes.spines["bottom"].set_visible(False)
    axes.invert_yaxis()
    axes.legend(frameon=False, ncols=2, loc="upper left", bbox_to_anchor=(0, 0))
    if len(shown) < rows.count:
        add_note(axes, f"the {len(shown)} largest of {rows.count:,}")
