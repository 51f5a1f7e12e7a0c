"""Working tiles while the rows are still being routed, where the rows' order completes one tile after another."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.blocks import Records
from dbclust.algorithms.primitives.points import Ints
from dbclust.execution.out_of_core.final_stage import FinalStage
from dbclust.runtime.memory import bytes_in

Worked = TypeVar("Worked")

_STRETCH_BITS = 11
_SHARE_OF_BUDGET = 4


class Sweep(Generic[Worked]):
    """Holds a tile's records until the scan has covered its span, and then calls `work`. Thread-safe.

    Blocks may come in any order. If they are so scattered that the records outgrow a share of the memory budget,
    some tiles are left to the engine's shuffle after all.
    """

    def __init__(self, stage: FinalStage, work: Callable[[int, list[Records]], Worked]) -> None:
        job, count = runtime.current_job(), stage.reader.count
        self._stage, self._work = stage, work
        self._at_once = min(stage.tiles_at_once, job.threads)
        # Threads of its own, since the allocator keeps a tile's memory for each thread that has ever worked one.
        self._workers = ThreadPoolExecutor(self._at_once, thread_name_prefix="dbclust-sweep")
        self._job = replace(job, threads=job.threads // self._at_once)
        self._working: deque[Future[Worked]] = deque()
        self._room = job.memory_budget // _SHARE_OF_BUDGET
        self._unseen = np.diff(np.arange(0, count, 1 << _STRETCH_BITS), append=count)  # rows, by stretch
        self._held: dict[int, list[Records]] = {}
        self._given_up: set[int] = set()
        self._lock = threading.Lock()

    def add(
        self, numbers: Ints, tiles: list[tuple[int, Records]]
    ) -> tuple[list[Worked], list[tuple[int, Records]]]:
        """From a block's row numbers and its records for tiles: what was worked, and the records to shuffle."""
        stretches = numbers >> _STRETCH_BITS
        seen = np.bincount(stretches - (first := int(stretches.min())))
        shuffled = []
        with self._lock:
            self._unseen[first : first + len(seen)] -= seen
            for key, records in tiles:
                if key in self._given_up or self._stage.span_of(key) is None:
                    shuffled.append((key, records))
                else:
                    self._held.setdefault(key, []).append(records)
            worked = self._work_complete_tiles()
            while self._is_full():
                self._given_up.add(key := max(self._held))
                shuffled += [(key, records) for records in self._held.pop(key)]
        return worked, shuffled

    def _work_complete_tiles(self) -> list[Worked]:
        """Returns those that are done. The scan goes on meanwhile, but no further than one tile ahead."""
        worked = []
        for key in [key for key in self._held if self._is_complete(key)]:
            if len(self._working) > self._at_once:
                worked.append(self._working.popleft().result())
            self._working.append(self._workers.submit(self._run, key, self._held.pop(key)))
        is_last = not self._unseen.any()
        while self._working and (is_last or runtime.current_job().threads == 1):
            worked.append(self._working.popleft().result())
        if is_last:
            self._workers.shutdown()
        return worked

    def _run(self, key: int, parts: list[Records]) -> Worked:
        with runtime.running(self._job):
            return self._work(key, parts)

    def _is_complete(self, key: int) -> bool:
        span = self._stage.span_of(key)
        assert span is not None
        first, last = span >> _STRETCH_BITS
        return not self._unseen[first : last + 1].any()

    def _is_full(self) -> bool:
        return bytes_in(self._held) > self._room
