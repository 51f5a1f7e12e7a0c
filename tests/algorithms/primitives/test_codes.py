import numpy as np
import pytest

from dbclust.algorithms.primitives.codes import order_of, places_among

LEAST, MOST = -(2**63), 2**63 - 1


@pytest.mark.parametrize(
    "codes",
    [
        [5],
        range(-20, 300),
        range(0, 900, 3),
        [LEAST, MOST],
        [LEAST, *range(500), MOST],
        [2**power for power in range(63)],
        np.random.default_rng(0).integers(LEAST, MOST, 999),
    ],
)
def test_codes_are_sorted_and_found(codes):
    shuffled = np.random.default_rng(0).permutation(np.array(codes))
    rising = shuffled[order_of(shuffled)]
    assert rising.tolist() == sorted(codes)
    wanted, places = np.r_[shuffled, shuffled + 1, LEAST, MOST], {code: n for n, code in enumerate(rising)}
    assert places_among(rising, [wanted])[0].tolist() == [places.get(key, -1) for key in wanted]
