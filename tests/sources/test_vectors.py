"""Columns of lists, .npy files and sparse matrices."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eigenline
from eigenline.errors import InputError
from eigenline.sources.hashing import cell_hashes
from tests.support import numbers, read

MATRIX = np.random.default_rng(0).normal(size=(40, 5)).astype(np.float32)
ELEMENTS = [f"v[{index}]" for index in range(5)]


def as_column(lists, kind=None):
    return pa.table({"v": pa.array(lists, kind)})


def read_frame(frame, **settings):
    return eigenline.analyze(frame, **settings)._analysis.checked


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"v": list(MATRIX)}),
        pd.DataFrame({"v": MATRIX.tolist()}),
        pd.DataFrame({"v": [MATRIX[0].astype(float), *MATRIX[1:]]}),
        pl.DataFrame({"v": MATRIX}),
        pl.DataFrame({"v": MATRIX.tolist()}),
        as_column([[9.0], *MATRIX.tolist()]).slice(1),
    ],
)
def test_every_kind_of_frame_gives_the_numbers_of_its_lists(frame):
    checked = read_frame(frame)
    assert (checked.columns.features, checked.columns.vectors) == (ELEMENTS, {"v": 5})
    assert_array_equal(numbers(checked), MATRIX)


def test_parquet_and_json_lines_give_them_too(tmp_path):
    pq.write_table(as_column(list(MATRIX)), tmp_path / "a.parquet", row_group_size=7)
    (tmp_path / "b.jsonl").write_text("".join(json.dumps({"V": row}) + "\n" for row in MATRIX.tolist()))
    assert_array_equal(numbers(read(tmp_path / "a.parquet")), MATRIX)
    assert_array_equal(numbers(read(tmp_path / "b.jsonl")), MATRIX)


@pytest.mark.parametrize("kind", ["real", "float8", "numeric", "int"])
def test_postgresql_arrays_are_vectors(postgres, kind):
    query = (
        f"SELECT CASE WHEN n > 1 THEN ARRAY[n % 7, n % 5, n * n % 11]::{kind}[] END AS v FROM generate_series(1, 30) n"
    )
    expected = [[n % 7, n % 5, n * n % 11] if n > 1 else [np.nan] * 3 for n in range(1, 31)]
    assert_array_equal(numbers(read_frame(postgres.url, query=query)), expected)


@pytest.mark.parametrize(("order", "kind"), [("C", "<f4"), ("F", "<f8"), ("C", ">f8"), ("F", "f2"), ("C", "i1")])
def test_a_npy_file_is_read_in_parts(tmp_path, monkeypatch, order, kind):
    monkeypatch.setattr("eigenline.sources.files.npy.PART_CELLS", 75)
    monkeypatch.setattr("eigenline.sources.files.typed.BLOCK_CELLS", 50)
    np.save(path := tmp_path / "a.npy", matrix := (30 * MATRIX).astype(kind, order=order))
    checked = read(path)
    assert (checked.rows_by_piece, checked.columns.vectors) == ([15, 15, 10], {"x": 5})
    assert_array_equal(numbers(checked), matrix)
    np.save(stream := io.BytesIO(), matrix.T)
    path.write_bytes(gzip.compress(stream.getvalue()))
    assert_array_equal(numbers(read(path, transpose=True)), matrix)


class WritesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_npy_file_that_is_no_matrix_is_refused_and_never_unpickled(tmp_path):
    path, trace = tmp_path / "a.npy", tmp_path / "trace"
    for content, words in (
        (np.array([[WritesAFile(trace)] * 2] * 2), "never unpickled"),
        (np.zeros((4, 3, 2)), r"shape \(4, 3, 2\)"),
        (np.zeros((0, 3)), "shape"),
        (np.array([["a", "b"]]), "the type <U1"),
    ):
        np.save(path, content)
        with pytest.raises(InputError, match=words):
            read(path)
    assert not trace.exists()
    np.save(path, MATRIX)
    for size in (500, 20, 7):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(InputError, match="cut off"):
            read(path)


def test_null_and_empty_lists_are_gaps_however_late_the_first_numbers_come():
    lists = [None] * 1100 + [[], [1, None, 3, 4, 5], *MATRIX.tolist()]
    checked = read_frame(as_column(lists), include="v")
    assert_array_equal(numbers(checked)[1100:1102], [[np.nan] * 5, [1, np.nan, 3, 4, 5]])
    assert checked.filled == {"v": 1102}
    with pytest.raises(InputError, match=r"Left out: 'v' \(9\d% empty"):
        read_frame(as_column(lists))


def test_a_list_of_another_length_is_named():
    lists = MATRIX.tolist()
    with pytest.raises(InputError, match="row 8, column 'v': the list has 4 numbers, where 5 are expected"):
        eigenline.analyze(as_column([*lists[:7], lists[7][:4], *lists[8:]]))
    fitted = eigenline.analyze(as_column(lists))
    for rows, words in (
        (as_column([[1.0, 2.0]]), "has 2 numbers, where 5"),
        (as_column(["[1, 2]"]), "is of type string, where lists of 5"),
        (pd.DataFrame({"a": [1], "b": [2]}), "no column 'v'"),
    ):
        with pytest.raises(InputError, match=words):
            fitted.apply(rows)


def test_other_lists_and_excluded_vectors_are_left_out():
    frame = pd.DataFrame(MATRIX).add_prefix("x").assign(v=list(MATRIX), items=[[7] * (n % 4) for n in range(40)])
    excluded = read_frame(frame, exclude="v").columns.excluded
    assert excluded == {"v": "excluded as asked", "items": "lists too short or uneven to be vectors"}


def test_no_element_is_taken_for_a_counter_or_a_missing_code():
    matrix = np.column_stack([np.arange(40), [*(np.arange(39) % 5), -999], MATRIX[:, 0]])
    assert_array_equal(numbers(read_frame(as_column(list(matrix)))), matrix)


def test_a_sparse_matrix_gives_what_the_dense_one_gives():
    matrix = sparse.random_array((60, 7), density=0.4, rng=0)
    found, dense = eigenline.analyze(matrix, k=3), eigenline.analyze(matrix.toarray(), k=3)
    assert_allclose(found.scores["PC3"], dense.scores["PC3"])
    assert_allclose(found.apply(sparse.csc_matrix(matrix)[:5]).scores["PC3"], dense.scores["PC3"][:5])


def test_a_list_has_one_hash_whatever_its_type():
    lists = [[1, 2], [2, 1], None, [], [1, 2, 0], [1, 2]]
    hashes = cell_hashes(pa.array(lists))
    assert_array_equal(hashes, cell_hashes(pa.array(lists, pa.large_list(pa.float32()))))
    assert pd.factorize(hashes)[0].tolist() == [0, 1, 2, 2, 3, 0]
