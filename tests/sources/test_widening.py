"""A column whose pieces disagree on its type, and the hashes that must not depend on it."""

import pyarrow as pa
import pytest

from eigenline.sources.hashing import fingerprint, row_hashes
from eigenline.sources.widening import as_one_column


@pytest.mark.parametrize(
    ("pieces", "wanted"),
    [
        ([[None], [2**60 + 1], pa.array([3], pa.int8())], [None, 2**60 + 1, 3]),
        ([[1], [2.5]], [1.0, 2.5]),
        ([[1], [True], ["007"]], ["1", "true", "007"]),
        ([[1.5], [b"\xff"]], [b"1.5", b"\xff"]),
        ([[[1, 2]], [[0.5, 3]]], [[1.0, 2.0], [0.5, 3.0]]),
    ],
)
def test_no_cell_is_lost_to_the_common_type(pieces, wanted):
    assert as_one_column(list(map(pa.array, pieces))).to_pylist() == wanted


def test_a_fingerprint_is_what_data_sets_have_stored():
    table = pa.table({"name": ["a", "", None, "é"], "size": [1.5, -0.0, None, 7], "serial": [2**60, 1, 2, 3]})
    assert fingerprint(row_hashes(table)) == 17214436499920980162
