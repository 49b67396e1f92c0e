"""A fault outside a batch never costs the batch, and one damaged thing never blocks the rest."""

import os
import shutil
from pathlib import Path

import pytest

from eigenline.datasets.arrivals import inbox as files
from eigenline.datasets.nights import recovery
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, SetupError
from eigenline.runtime import home
from eigenline.runtime.liveness import Liveness
from eigenline.schemas.dataset import DataSet
from eigenline.sources.files.opening import Changed, find
from tests.datasets.feeds import Feed
from tests.datasets.test_datasets import Site, batches
from tests.support import Plant, drop, factor_table


@pytest.fixture
def site(flows, tmp_path):
    return Site(flows, tmp_path)


@pytest.fixture(scope="module")
def used(flows, tmp_path_factory):
    """A data set of three nights, which each test leaves in working order."""
    site, plant = Site(flows, tmp_path_factory.mktemp("three-nights")), Plant(rows=120)
    site.night = lambda: plant.night().assign(shop=[f"shop {n}" for n in range(120)])
    assert len(site.nightly(site.night(), site.night(), site.night())) == 3
    return site


def stored(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "last_run.json"}


@pytest.mark.parametrize("fault", ["moved", "moved back", "rewritten", "none"])
def test_only_the_content_that_was_hashed_can_be_rejected(inbox, tmp_path, fault):
    part, feed = inbox.put("batch/1.csv", "a,b\n"), Feed(inbox.folder)
    (batch,) = feed.batches()
    with (
        pytest.raises(InputError if fault == "none" else Changed),
        files.unchanged(batch.paths, feed.store.ledger(), str(inbox.folder)),
    ):
        if fault.startswith("moved"):
            away = part.parent.rename(tmp_path / "away")
            try:
                find(batch.paths)
            finally:
                away.rename(part.parent if fault == "moved back" else away)
        if fault != "none":
            drop("junk", part)
        raise InputError("no rows")


def test_links_that_loop_block_no_batch(inbox, tmp_path):
    inbox.put("parts/1.csv", "a,b\n1,2\n3,5\n4,4\n")
    (tmp_path / "outside").mkdir()
    links = {"self": "self", "here": ".", "parts/up": "..", "parts/out": "../../outside"}
    for link, target in (links | {"../outside/in": "../inbox/parts"}).items():
        (inbox.folder / link).symlink_to(target)
    os.utime(inbox.folder / "self", (1e9, 1e9), follow_symlinks=False)
    looping, parts = Feed(inbox.folder).nightly()
    assert (looping["batch"], parts["batch"], parts["rows"]) == ("self", "parts", 3)
    assert "self cannot be read: Too many levels of symbolic links" in looping["verdict"]


def test_a_folder_that_is_refused_as_a_whole_blocks_no_batch(inbox):
    inbox.put("delta/_delta_log/0.json", "{}"), inbox.put("good.csv", "a,b\n1,2\n3,5\n4,4\n")
    delta, good = Feed(inbox.folder).nightly()
    assert (good["batch"], good["status"], "Delta Lake" in delta["verdict"]) == ("good.csv", "ok", True)


def test_a_missing_ledger_is_refused_and_nothing_changes(used, tmp_path):
    ledger = (used.store.folder / "ledger.json").rename(tmp_path / "ledger.json")
    before = stored(used.store.folder)
    assert (used.nightly(), used.state.name) == ([], "Failed")
    assert "ledger.json is missing" in used.state.message
    assert "Restore it from a back-up" in used.state.message
    assert stored(used.store.folder) == before
    ledger.rename(used.store.folder / "ledger.json")


def test_a_name_that_had_nights_is_not_added_again_without_asking(used):
    used.store.definition.unlink()
    with pytest.raises(InputError, match=r"nights. Do you want to go on from there\? Then pass --replace"):
        used.store.define(DataSet(inbox=str(used.inbox)))
    used.define()


@pytest.mark.parametrize("line", ["kk = 3", "k = ", 'cron = "0 2 LW * *"'])
def test_an_invalid_definition_is_notified_as_a_crash(site, webhook, line):
    site.store.definition.write_text(f'inbox = "{site.inbox}"\nnotify = "{webhook[0]}"\n{line}\n')
    assert (site.nightly(), site.state.name) == ([], "Failed")
    assert [(sent["event"], sent["verdict"]) for sent in webhook[1]] == [("crashed", site.state.message)]
    assert site.store.definition.name in site.state.message
    site.store.definition.unlink()


def test_status_shows_the_others_beside_an_invalid_definition(tmp_path, monkeypatch, capsys):
    from argparse import Namespace

    from eigenline.cli.commands import status

    monkeypatch.setenv("EIGENLINE_HOME", str(tmp_path))
    DataSetStore("sound").define(DataSet(inbox="/inbox"))
    DataSetStore("broken").definition.write_text("kk = 3")
    with pytest.raises(InputError, match=r"broken\.toml"):
        status(Namespace(name=None, last=1, json=False, html=None))
    assert "sound: /inbox" in capsys.readouterr().out


@pytest.mark.parametrize("what", ["model", "version", "alias"])
def test_what_is_deleted_in_mlflows_registry_is_registered_again(used, what):
    from eigenline.tracking.tracker import Tracker

    client, name = Tracker(used.store.name).client, used.store.name
    version = client.get_model_version_by_alias(name, "reference").version
    {
        "model": lambda: client.delete_registered_model(name),
        "version": lambda: client.delete_model_version(name, version),
        "alias": lambda: client.delete_registered_model_alias(name, "reference"),
    }[what]()
    recovery.reconcile(used.store, used.store.read())
    assert client.get_model_version_by_alias(name, "reference").status == "READY"


def test_a_result_that_cannot_be_deleted_stays_in_the_ledger(used, monkeypatch):
    def remove(location):
        if "/0001-" in location:
            raise PermissionError(13, "Access was denied", location)
        shutil.rmtree(location)

    dataset = used.store.read().model_copy(update={"keep": 1})
    with monkeypatch.context() as patch:
        patch.setattr(recovery, "remove", remove)
        recovery.reconcile(used.store, dataset)
    assert [bool(night.result) for night in used.store.ledger().nights[:2]] == [True, False]
    recovery.reconcile(used.store, dataset)
    assert not used.store.ledger().nights[0].result


def test_a_batch_that_this_machine_cannot_take_blocks_no_other(used, monkeypatch):
    from eigenline.tasks.tonight import Tonight

    analyze = Tonight.analyze

    def refusing(tonight, *arguments):
        if tonight.batch.title == "huge.csv":
            raise SetupError("huge.csv needs about 900 GB of memory")
        return analyze(tonight, *arguments)

    monkeypatch.setattr(Tonight, "analyze", refusing)
    huge = drop(used.night(), used.inbox / "huge.csv", 900)
    (home.folder("running") / "process-damaged.json").write_text("\0")
    assert [status for _, status in batches(used.nightly(used.night()))] == ["ok"]
    assert "900 GB" in used.state.message
    assert not (home.folder("running") / "process-damaged.json").exists()
    monkeypatch.undo()
    huge.unlink()
    assert batches(used.nightly())[0][0] == "huge.csv", "its rows were kept"


def test_a_login_in_the_prefect_url_is_stored_nowhere(run_in_prefect, save):
    from prefect.settings import PREFECT_UI_URL, temporary_settings

    from eigenline.tracking.tracker import ON_DEMAND, Tracker

    with temporary_settings({PREFECT_UI_URL: "http://me:hu@sh@127.0.0.1:1"}):  # as Prefect derives it from the API's
        summary = run_in_prefect(save(factor_table(30)))
    tags = Tracker(ON_DEMAND).client.get_run(summary["mlflow_run_id"]).data.tags
    assert tags["prefect.url"].startswith("http://127.0.0.1:1/")
    assert "sh@" not in str(tags)


def test_an_input_is_never_replaced_by_its_result(used, flows, run, tmp_path):
    result = Path(used.store.describe(1)["latest"]).resolve()
    before = stored(result)
    (tmp_path / "link.csv").symlink_to(result / "ranking.csv")
    for path in (result / "ranking.csv", tmp_path / "link.csv", tmp_path):
        with pytest.raises(InputError, match="is an input, and the result would replace it"):
            run(path, out=str(result))
    assert stored(result) == before


@pytest.mark.parametrize(("left", "ended"), [("Running", "Crashed"), ("Cancelling", "Cancelled")])
def test_a_run_whose_process_is_gone_crashed_unless_it_was_being_cancelled(flows, left, ended):
    from prefect import get_client, states

    from eigenline.flows.crashes import close_killed_runs

    gone = Liveness()
    with get_client(sync_client=True) as client:
        run = client.create_flow_run(flows.run, tags=[gone.token])
        client.set_flow_run_state(run.id, getattr(states, left)(), force=True)
        gone.end(clean=False)
        close_killed_runs()
        assert client.read_flow_run(run.id).state_name == ended
