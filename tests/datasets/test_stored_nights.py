"""Stored nights and the reference, when the reading settings are edited or their files are damaged."""

import shutil
from functools import partial

import numpy as np
import pytest

from eigenline.datasets.references import promotion
from eigenline.errors import InputError, SetupError
from eigenline.runtime import home
from eigenline.schemas.dataset import DataSet
from tests.datasets.test_datasets import Site, batches
from tests.support import Plant, drop, output


@pytest.fixture(scope="module")
def first(flows, tmp_path_factory):
    """Two nights. The first has a code that nothing tells from a value."""
    site, plant = Site(flows, tmp_path_factory.mktemp("coded")), Plant(rows=120, columns=5)
    site.night = lambda: plant.night().assign(shop=[f"shop {n}" for n in range(120)])
    site.table = site.night()
    site.table.iloc[:6, 0] = 4.25
    assert [status for _, status in batches(site.nightly(site.table, site.night()))] == ["ok", "ok"]
    return site


@pytest.fixture
def site(first, tmp_path):
    """The same data set, which is put back as it was afterwards."""
    places = {first.store.folder: "store", first.inbox: "inbox", home.home() / "results" / first.store.name: "results"}
    for place, name in places.items():
        shutil.copytree(place, tmp_path / name, symlinks=True)
    yield first
    for place, name in places.items():
        shutil.rmtree(place)
        shutil.copytree(tmp_path / name, place, symlinks=True)
    first.define()


def reference_under(site, **settings):
    return promotion.reference_for(site.store, site.store.ledger(), DataSet(inbox="", **settings).settings())


def test_a_new_missing_code_leaves_the_reference(site):
    site.define(missing=["4.25"], fill="mean")
    (site.inbox / "batch1.csv").rename(site.inbox / "renamed.csv")
    (summary,) = site.nightly(site.night())
    assert summary["reference"] == 2
    reference = reference_under(site, missing=["4.25"], fill="mean")
    assert (reference.notes, reference.model.settings["missing"]) == ([], ["4.25"])
    assert reference.model.scaling.mean.value[0] == pytest.approx(site.table["s00"][6:].mean())


def test_another_reading_setting_refits_too_and_undoing_it_refits_back(site):
    assert reference_under(site, totals_row="drop").model.spectrum.rows == 119
    assert promotion.promote(site.store, site.store.ledger(), [1], site.store.read().settings()).spectrum.rows == 120


def test_without_the_batch_only_a_code_that_it_may_hold_is_refused(site):
    drop(site.night(), site.inbox / "batch1.csv")
    with pytest.raises(SetupError, match=r"Night 1 \(batch1.csv\) .* may hold '4.25'. Put that batch back"):
        reference_under(site, missing=["4.25", "n/a"])
    assert reference_under(site, missing=["-999", "n/a"]).model.spectrum.rows == 120
    settings = DataSet(inbox="", missing=["4.25"]).settings()
    assert promotion.promote(site.store, site.store.ledger(), [2], settings).settings["missing"] == ["4.25"]


@pytest.mark.parametrize("inputs", ["kept", "gone"])
def test_damaged_files_block_no_later_night(site, inputs):
    before = reference_under(site).model
    for path in [*site.store.folder.glob("nights/*/*"), *site.store.folder.glob("references/*/model/*")]:
        path.write_bytes(path.read_bytes()[:40])
    if inputs == "gone":
        (site.inbox / "batch1.csv").unlink()
    drop(tonight := site.night(), site.inbox / ("batch2.csv" if inputs == "gone" else "batch3.csv"))
    (summary,) = site.nightly()
    assert (summary["status"], summary["reference"]) == ("ok", 1)
    wanted = (tonight.iloc[:, :5] - site.table.iloc[:, :5].mean()) / site.table.iloc[:, :5].std()
    np.testing.assert_allclose(output(summary, "scores.parquet")["PC1"], wanted @ before.spectrum.loadings[:, 0])
    promote = partial(promotion.promote, site.store, site.store.ledger(), [1], site.store.read().settings())
    if inputs == "kept":
        np.testing.assert_allclose(promote().spectrum.eigenvalues, before.spectrum.eigenvalues)
    else:
        with pytest.raises(SetupError, match=r"Night 1 .* is damaged .* Put that batch back"):
            promote()


def test_a_damaged_reference_with_no_copy_is_named_with_the_remedy(site):
    ledger = site.store.ledger()
    ledger.created = 0  # which MLflow knows nothing of
    shutil.rmtree(folder := site.store.reference_folder(1) / "model")
    with pytest.raises(SetupError, match=r"is damaged, and MLflow gave no copy. Copy the model folder"):
        promotion.load(site.store, ledger, site.store.read().settings())
    shutil.copytree(f"{site.store.describe(1)['latest']}/model", folder)
    assert promotion.load(site.store, ledger, site.store.read().settings()).spectrum.rows == 120


def test_promote_refuses_when_no_normal_night_is_left(site):
    ledger = site.store.ledger()
    ledger.nights[1].status, ledger.nights[1].place = "alarm", 1
    with pytest.raises(InputError, match=r"no normal night to promote.* --night"):
        promotion.promote(site.store, ledger, promotion.nights_to_promote(ledger, (), 0), site.store.read().settings())


def test_a_batch_that_is_away_while_its_night_runs_is_handled_when_it_is_back(site, monkeypatch, tmp_path):
    from eigenline.tasks.tonight import Tonight

    batch, analyze = drop(site.night(), site.inbox / "away.csv"), Tonight.analyze
    with monkeypatch.context() as patch:
        patch.setattr(Tonight, "analyze", lambda *given: batch.rename(tmp_path / "away.csv") and analyze(*given))
        assert (site.nightly(), site.state.name) == ([], "NothingNew")
    assert "away.csv changed" in site.state.message
    (tmp_path / "away.csv").rename(batch)
    assert batches(site.nightly()) == [("away.csv", "ok")]
