"""A kernel compiled once serves every folder and processor that it can, and no other."""

import shutil

import numba
import numpy as np
import pytest
from llvmlite import binding as llvm

from dbclust.algorithms.centers.nearest import nearest_labels
from dbclust.algorithms.centers.screen import Screen
from dbclust.algorithms.primitives import disk_cache, levels
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.segments import Centers
from tests.helpers import python

V2 = "+cx16,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3"
V3 = f"{V2},+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
V4 = f"{V3},+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"
IMPORT = "from dbclust.algorithms.distances.metrics import true_distance"
SMALL_KERNEL = f"{IMPORT}; print(true_distance(0, 4.0))"

needs_avx2 = pytest.mark.skipif(len(levels.SIBLINGS) == 1, reason="needs a processor with AVX2")


def compiles(cache, before="", **environment):
    done = python(f"{before}\n{SMALL_KERNEL}", NUMBA_CACHE_DIR=str(cache), **environment)
    assert done.stdout == "2.0\n"
    return "compiling" in done.stderr


@pytest.mark.parametrize(
    ("features", "level"),
    [
        ("", "generic"),
        ("+neon,+lse", "generic"),
        (V2, "x86-64-v2"),
        (V4.replace("+fma", "-fma"), "x86-64-v2"),
        (f"{V3},+avx512f,+avx512cd", "x86-64-v3"),
        (f"{V4},+amx-tile", "x86-64-v4"),
    ],
)
def test_a_level_needs_all_its_features_and_those_below(features, level):
    assert levels.level_of(features) == level


def test_the_cache_outlives_a_move_and_not_damage_or_another_numba(tmp_path):
    assert compiles(tmp_path / "here")
    cache = shutil.move(tmp_path / "here", tmp_path / "there")
    assert not compiles(cache, NUMBA_CPU_NAME="another-model")
    [entry] = cache.glob("*/true_distance-*")
    entry.write_bytes(entry.read_bytes()[:100])
    assert compiles(cache)
    assert compiles(cache, "import numba; numba.__version__ = '0.68.99'")


@needs_avx2
def test_what_a_wider_processor_cached_serves_a_narrower_one_but_not_an_old_one(tmp_path):
    only_compile = f"{IMPORT}; import numba; true_distance.compile((numba.int64, numba.float64))"
    python(only_compile, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_FEATURES=V4)
    assert not compiles(tmp_path, NUMBA_CPU_FEATURES=V3)
    assert compiles(tmp_path, NUMBA_CPU_FEATURES=V2)


def nearest_by_screen(rows, centers):
    return nearest_labels(Points.of(rows), Centers(centers, np.array([0, len(centers)]))).tolist()


@pytest.mark.parametrize("wide", [False, True])
def test_the_screen_of_either_register_width_finds_the_nearest_centre(wide, monkeypatch):
    monkeypatch.setattr(Screen.__new__, "__defaults__", (wide,))
    assert Screen.empty(1, 1).wide == wide
    random = np.random.default_rng(0)
    for k in (1, 2, 7, 30):
        rows, centers = random.normal(size=(3000, 9)), random.normal(size=(k, 9))
        assert nearest_by_screen(rows, centers) == ((rows[:, None] - centers) ** 2).sum(2).argmin(1).tolist()


@needs_avx2
def test_each_level_gets_its_own_registers_from_the_one_program():
    nearest_by_screen(np.eye(3000, 9), np.eye(30, 9))
    programs = [entry.code.bitcode for name, entry in disk_cache._in_use.items() if "nearest-" in str(name)]
    v3, v4 = (
        "".join(levels._machine(level).emit_assembly(llvm.parse_bitcode(program)) for program in programs)
        for level in levels.SIBLINGS
    )
    assert "ymm" in v3 and "zmm" not in v3 and "zmm" in v4


def test_the_users_own_numba_code_is_compiled_for_their_processor():
    total = numba.njit(lambda count: np.arange(count).sum())
    assert total(5) == 10
    assert type(total.overloads[(numba.int64,)].library) is numba.core.codegen.JITCodeLibrary
