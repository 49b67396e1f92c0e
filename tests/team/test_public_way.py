"""With every private interface off, the results are the same. `.ci/oldest` runs this on the oldest versions too."""

import ast
import json

import httpx
import pandas as pd

import eigenline
from eigenline.runtime.compat import PUBLIC_ONLY
from tests.datasets.feeds import Feed
from tests.support import ROOT, Cli, Plant, drop, factor_table, up, wait_for

INTERNAL = (
    "prefect.server",
    "prefect.events.worker",
    "prefect.utilities.processutils",
    "mlflow.server",
    "mlflow.store",
)
SIX = {"validate", "standardize", "decompose", "choose_k", "score", "rank"}


def test_one_file_alone_imports_what_is_private():
    def is_private(name):
        is_theirs = name.startswith(("prefect", "mlflow", "sklearn", "pandera"))
        return name.startswith(INTERNAL) or (is_theirs and "._" in name)

    importers = set()
    for path in (ROOT / "eigenline").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                importers |= {path.name for alias in node.names if is_private(prefix + alias.name)}
    assert importers == {"compat.py"}


def test_a_run_and_scheduled_nights_on_stock_servers(tmp_path, save, monkeypatch):
    (folder := tmp_path / "folder").mkdir()
    cli = Cli(folder / "home", **{PUBLIC_ONLY: 1, "HTTPS_PROXY": "http://127.0.0.1:1"})
    done = cli("run", path := save(factor_table()), "--json")
    assert (done.returncode, [line for line in done.stderr.splitlines() if not line.startswith("... ")]) == (0, [])
    summary = json.loads(done.stdout)
    expected = eigenline.analyze(path)
    pd.testing.assert_frame_equal(eigenline.load(summary["result"]).scores, expected.scores)
    assert summary["notes"] == expected.summary["notes"]
    tasks = cli.query("prefect", "SELECT name FROM task_run WHERE state_type = 'COMPLETED'")
    assert {name.rpartition("-")[0] for (name,) in tasks} == SIX | {"report", "track", "publish"}
    assert (cli.processes(), [path.name for path in folder.iterdir()]) == ([], ["home"])

    plant = Plant(rows=150)
    for number, batch in enumerate([plant.night(), plant.night(), plant.night().assign(s03=1.5)]):
        drop(batch, tmp_path / "inbox" / f"{number}.csv", 50 - number)
    drop(f'inbox = "{tmp_path / "inbox"}"\ncron = "@yearly"', cli.home / "datasets" / "plant.toml")
    with up(cli) as (urls, password, _):
        login, commands = ("eigenline", password), [" ".join(each.cmdline()) for each in cli.processes()]
        assert any("prefect server start" in line for line in commands)
        assert any("mlflow server" in line for line in commands)
        assert not any(line.endswith("child flow") for line in commands)
        found = f"{urls['mlflow']}/api/2.0/mlflow/experiments/get-by-name?experiment_name=plant"
        for url in (f"{urls['prefect']}/api/admin/version", found):
            assert httpx.get(url, auth=login, timeout=60).status_code == 200
            assert httpx.get(url, timeout=60).status_code == 401
            assert httpx.get(url, auth=login, headers={"Host": "elsewhere.invalid"}).status_code == 403
        listening = [own.laddr for each in cli.processes() for own in each.net_connections() if own.status == "LISTEN"]
        assert {address.ip for address in listening} == {"127.0.0.1"}
        (stock,) = [each for each in cli.processes() if "mlflow server" in " ".join(each.cmdline())]
        ports = [own for each in (stock, *stock.children(recursive=True)) for own in each.net_connections()]
        assert not ports  # it asks for no password

        with httpx.Client(base_url=f"{urls['prefect']}/api", auth=login, timeout=60) as api:
            token = api.get("/csrf-token", params={"client": "test"}).json()["token"]
            api.headers.update({"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": "test"})
            deployment = api.get("/deployments/name/eigenline-nightly/plant").json()["id"]
            # The stock server answers 503 while another writes to SQLite, and its own client tries again too.
            wait_for(lambda: api.post(f"/deployments/{deployment}/create_flow_run", json={}).status_code != 503)
        ended = "SELECT state_name FROM flow_run WHERE deployment_id IS NOT NULL AND end_time IS NOT NULL"
        assert wait_for(lambda: cli.query("prefect", ended), 400) == [("Alarm",)]
        assert "1 of 1 data set needs attention" in httpx.get(urls["overview"], auth=login, timeout=60).text
        report = httpx.get(
            f"{urls['mlflow']}/get-artifact",
            auth=login,
            timeout=60,
            params={"path": "report.html", "run_uuid": summary["mlflow_run_id"]},
        )
        assert report.text == eigenline.load(summary["result"]).report
    assert cli.query("mlflow", "SELECT status, count(*) FROM runs GROUP BY 1") == [("FINISHED", 4)]
    assert cli.query("mlflow", "SELECT value FROM tags WHERE key = 'reference'") == [("models:/plant/1",)] * 3

    monkeypatch.setenv("EIGENLINE_HOME", str(tmp_path / "plain"))
    plain = Feed(tmp_path / "inbox").nightly()
    results = [eigenline.load(path) for path in sorted(cli.home.glob("results/plant/000*"))]
    assert [result.summary["verdict"] for result in results] == [night["verdict"] for night in plain]
    pd.testing.assert_frame_equal(results[2].scores, pd.read_parquet(f"{plain[2]['result']}/scores.parquet"))
