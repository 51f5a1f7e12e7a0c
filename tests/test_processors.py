"""Every answer is the same to the last bit on a processor without wide vectors or fused multiplication."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import dbclust
from tests.helpers import blobs
from tests.promise_variants import promise_variants
from tests.test_promises import METHODS, Subject

LATTICE = np.indices((7, 7)).reshape(2, -1).T


class RecordingSubject(Subject):
    def __init__(self, method, con):
        super().__init__(method, con)
        self.record = []

    def call(self, source="t", **options):
        result = super().call(source, **options)
        self.record.append({name: column for name, column in result.items() if name.startswith("cluster")})
        return result


def ties_on_a_lattice(subject):
    for k in (2, 5) if "k" in subject.options else ():
        subject.run(LATTICE, k=k)
    subject.run(LATTICE / 8)


def matrix_products(subject):
    subject.run(blobs(2100, dimensions=50, spread=0.02))


def all_answers():
    cases = promise_variants() | {ties_on_a_lattice: [{}], matrix_products: [{}]}
    answers = {}
    with dbclust.connect() as con:
        for method in METHODS:
            for case, variants in cases.items():
                subject = RecordingSubject(method, con)
                for variant in variants:
                    with suppress(pytest.skip.Exception):
                        case(subject, **variant)
                answers[method.name, case.__name__] = repr(subject.record)
    return answers


@pytest.mark.slow
def test_a_generic_processor_gives_the_same_answers(tmp_path, cache):
    saved, root = tmp_path / "answers.pickle", Path(__file__).parents[1]
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(cache.mkdir("generic_kernels"))}
    subprocess.run([sys.executable, "-m", __name__, saved], env=os.environ | generic, cwd=root, check=True)
    expected = pickle.loads(saved.read_bytes())
    assert [case for case, answer in all_answers().items() if answer != expected[case]] == []


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(all_answers()))
