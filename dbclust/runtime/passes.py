"""Work on rows that come in blocks, written once for every engine.

Such work is a generator. It yields a `Pass` over the rows, is sent the summary of them all, and at last
returns its result. The generator stays in one place. Its passes and its result hold only module-level
functions and their partials, so an engine may pickle them and send them to the rows.
"""

from collections.abc import Callable, Generator, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

from dbclust.runtime.jobs import current_job
from dbclust.runtime.memory import bytes_in

Result = TypeVar("Result")

_MERGED_AT_ONCE = 4
_SHARE_OF_BUDGET = 16


class Pass(NamedTuple):
    """`merge` takes a list of summaries, its own results among them, in any order."""

    summarize: Callable[[Any], Any]
    merge: Callable[[list[Any]], Any]
    name: str


Passes = Generator[Pass, Any, Result]


class Merger:
    """Merges summaries as they come, in a tree, so that it holds few and merges none of them often.

    Large ones are merged at once.
    """

    def __init__(self, merge: Callable[[list[Any]], Any]) -> None:
        self._merge = merge
        self._levels: list[list[Any]] = []

    def add(self, summary: Any) -> None:
        if bytes_in([summary, self._levels]) > current_job().memory_budget // _SHARE_OF_BUDGET:
            summary = _merge_present(
                self._merge, [summary, *(held for level in self._levels for held in level)]
            )
            self._levels = []
        for level in self._levels:
            level.append(summary)
            if len(level) < _MERGED_AT_ONCE:
                return
            summary = self._merge(level.copy())
            level.clear()
        self._levels.append([summary])

    def total(self) -> Any:
        return _merge_present(self._merge, [summary for level in self._levels for summary in level])


def summarize_all(step: Pass, blocks: Iterable[Any]) -> Any:
    """None if there are no blocks."""
    merger = Merger(step.merge)
    for block in blocks:
        merger.add(step.summarize(block))
    return merger.total()


def drive(passes: Passes[Result], summarize: Callable[[Pass], Any]) -> Result:
    """Answer each pass with its merged summary, until the passes return."""
    summary = None
    try:
        while True:
            summary = summarize(passes.send(summary))
    except StopIteration as stop:
        result: Result = stop.value
        return result


def over_one(block: Any, passes: Passes[Result]) -> Result:
    """Run the passes on rows that are all in one block."""
    return drive(passes, lambda step: step.summarize(block))


def through(cut: Callable[[Any], Iterable[Any]], passes: Passes[Result]) -> Passes[Result]:
    """The same passes, over whatever blocks `cut` makes of each block. Of some it may make none."""
    summary = None
    while True:
        try:
            step = passes.send(summary)
        except StopIteration as stop:
            result: Result = stop.value
            return result
        summary = yield Pass(
            partial(_summarize_cut, cut, step), partial(_merge_present, step.merge), step.name
        )


def _summarize_cut(cut: Callable[[Any], Iterable[Any]], step: Pass, block: Any) -> Any:
    return summarize_all(step._replace(merge=partial(_merge_present, step.merge)), cut(block))


def _merge_present(merge: Callable[[list[Any]], Any], summaries: list[Any]) -> Any:
    present = [summary for summary in summaries if summary is not None]
    return merge(present) if len(present) > 1 else next(iter(present), None)


def together(runs: Mapping[int, Passes[Result]]) -> Passes[dict[int, Result]]:
    """Several runs that share their scans. A block is then a mapping with a block for some of their keys."""
    results: dict[int, Result] = {}
    summaries: dict[int, Any] = {}
    while True:
        steps = {}
        for key in sorted(runs.keys() - results.keys()):
            try:
                steps[key] = runs[key].send(summaries.get(key))
            except StopIteration as stop:
                results[key] = stop.value
        if not steps:
            return results
        name = next(iter(steps.values())).name
        summaries = (yield Pass(partial(_summarize_each, steps), partial(_merge_each, steps), name)) or {}


def _summarize_each(steps: Mapping[int, Pass], blocks: Mapping[int, Any]) -> dict[int, Any]:
    return {key: steps[key].summarize(block) for key, block in blocks.items() if key in steps}


def _merge_each(steps: Mapping[int, Pass], parts: list[dict[int, Any]]) -> dict[int, Any]:
    return {key: _merge_present(step.merge, [part.get(key) for part in parts]) for key, step in steps.items()}
