"""What a cluster does piece by piece comes out as it does from the whole table."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

from eigenline.errors import InputError
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.monitor.episodes import Notable, flagged_rows, peaks_of
from eigenline.pipeline.rank import row_ranks
from eigenline.prepare.columns import Feature
from eigenline.schemas.settings import Settings
from eigenline.sinks.parts import Spool, as_table
from eigenline.sources.files import cuts
from eigenline.sources.visiting import Visitor
from tests.support import factor_table


class LikeACluster(Visitor):
    distributed = True


@pytest.mark.parametrize("levels", [1, 3, 40, 10**9])
def test_ranks_by_buckets_are_those_of_one_sort(levels, tmp_path, monkeypatch):
    monkeypatch.setattr(row_ranks, "BUCKET_ROWS", 300)
    rng = np.random.default_rng(levels)
    exact = np.where(rng.random(5000) < 0.1, np.nan, rng.integers(levels, size=5000))
    rounded = exact * (1 + 2e-16 * rng.integers(-1, 2, 5000))  # so that ties lie across the buckets' edges
    spool = Spool(str(tmp_path))
    pieces = [{"rank": spool.put(own)} for own in np.split(rounded, [700, 700, 701, 3000])]
    ranks = row_ranks.rank_rows(pieces, None, spool, Visitor())
    wanted = np.nan_to_num(rankdata(-exact, "min", nan_policy="omit"))
    np.testing.assert_array_equal(np.concatenate([own["rank"] for own in ranks]), wanted)
    found, ranked = row_ranks.ranks_at(ranks, "rank", rows := np.array([0, 699, 700, 701, 4999]), Visitor())
    assert (found.tolist(), ranked) == (wanted[rows].tolist(), np.count_nonzero(wanted))


def test_the_notable_rows_tell_what_all_rows_do():
    rng, rows = np.random.default_rng(0), np.arange(40_000)
    severity = np.convolve(rng.exponential(0.35, len(rows)), np.ones(3) / 3, "same").astype(np.float32)
    severity[9998:10_003] = 7  # across two blocks
    codes, origins = np.where(severity > 1, rows % 4, -1), [Feature(0, "a"), Feature(1, "b")]
    blocks = [Notable.of(own, severity[own], 60.0 * own, len(rows)) for own in np.split(rows, 4)]
    places, few, times = map(np.concatenate, zip(*blocks, strict=True))
    assert len(places) < len(rows) / 10
    found = flagged_rows(origins, few, few, codes[places], times, places)
    wanted = flagged_rows(origins, severity, severity, codes, 60.0 * rows)
    assert (found.count, found.blamed, found.episodes) == (len(rows), wanted.blamed, wanted.episodes)
    assert (found.worst.rows, found.worst.start) == (5, 60 * 9998)
    assert places[peaks_of(places, few, len(rows))].tolist() == peaks_of(rows, severity, len(rows))


@pytest.fixture
def noted(monkeypatch):
    """A table whose notes hold line breaks, quotes and commas, and which is large enough to be cut."""
    monkeypatch.setattr(cuts, "PART_BYTES", 50_021)
    table = (factor_table(8000, 5) + 10).round(4)
    return table.assign(note=np.resize(['first\nsecond, "third"\n\nfourth', "plain", 'a "b"'], len(table)))


def scores_of(path, visitor):
    analysis = Analysis([str(path)], Settings(), key="", visitor=visitor)
    scores = as_table(analysis.scored.parts, analysis.ranks).to_pandas()
    return scores, analysis.checked.notes, len(analysis.checked.table.pieces)


@pytest.mark.parametrize(("ending", "total_at"), [("\n", None), ("\r\n", "foot"), ("\n", "head")])
def test_a_csv_file_in_parts_reads_as_it_does_whole(noted, tmp_path, ending, total_at):
    total = pd.DataFrame([noted.drop(columns="note").sum()]).assign(note="Total")
    table = pd.concat([total] * (total_at == "head") + [noted] + [total] * (total_at == "foot"))
    table.to_csv(path := tmp_path / "notes.csv", index=False, lineterminator=ending)
    (found, notes, pieces), (wanted, wanted_notes, _) = scores_of(path, LikeACluster()), scores_of(path, Visitor())
    assert pieces > 5
    assert (len(found), notes) == (len(noted), wanted_notes)
    pd.testing.assert_frame_equal(found, wanted, rtol=0, atol=1e-9)


def test_a_fault_in_a_late_part_has_its_line(noted, tmp_path):
    noted = noted.astype({"x1": object})
    noted.loc[7000, "x1"] = "oops"
    (path := tmp_path / "notes.csv").write_text(text := noted.to_csv(index=False))
    line = text[: text.index("oops")].count("\n") + 1
    with pytest.raises(InputError, match=f"line {line}, column .x1.: .oops."):
        scores_of(path, LikeACluster())


def test_no_cut_follows_a_stray_quote(noted, tmp_path):
    noted.loc[4000, "note"] = "STRAY"
    (path := tmp_path / "notes.csv").write_text(text := noted.to_csv(index=False).replace("STRAY", '5" pipe'))
    found, _, pieces = scores_of(path, LikeACluster())
    assert (len(found), pieces) == (len(noted), text.index('5" pipe') // cuts.PART_BYTES)
