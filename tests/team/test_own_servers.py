"""A user's own flow, and a data set on a work pool, against a team's stock servers."""

import re
import shutil
import subprocess
import sys

import httpx
import pandas as pd
import pandera.pandas as pa
from filelock import FileLock

from eigenline.cli.demo import write_sensor_nights, write_wine
from eigenline.schemas.user_schema import UserSchema
from tests.cli.manual import assert_prints, examples_in
from tests.support import BIN, ROOT, Cli, clean_environment, drop, server, up, wait_for

BEFORE = """
import logging, os, warnings
import mlflow, numpy, pandas, pandera.pandas, prefect.flow_engine, psutil, threadpoolctl  # some set variables on import

def settings():
    pools = threadpoolctl.threadpool_info()
    threads = {pool["filepath"]: pool["num_threads"] for pool in pools if "numpy" in pool["filepath"]}
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("KMP_", "_"))}
    filters = [each for each in logging.getLogger("prefect.flow_runs").filters if "eigenline" in each.__module__]
    return variables, os.getcwd(), numpy.geterr(), threads, filters, mlflow.get_tracking_uri(), mlflow.active_run()

before = settings()
"""
AFTER = """
import eigenline
now = settings()
assert now == before, (now[0].items() ^ before[0].items(), now[1:], before[1:])
assert not psutil.Process().children()
expected = eigenline.analyze(pd.read_csv("wine.csv"), schema=Wines, id="wine")
for name in ("scores", "loadings", "spectrum", "ranking"):
    pd.testing.assert_frame_equal(getattr(result, name), getattr(expected, name))
assert result.summary | {"finished": 0} == expected.summary | {"finished": 0}
model = mlflow.pyfunc.load_model(f"runs:/{mlflow.last_active_run().info.run_id}/model")
numpy.testing.assert_allclose(model.predict(pd.read_csv("wine.csv"))["PC1"], expected.scores["PC1"])
"""


class Sensors(pa.DataFrameModel):
    s02: float = pa.Field(lt=1000, nullable=True)


def test_the_manuals_flow_shows_its_tasks_and_gives_the_result_of_analyze(team, tmp_path):
    write_wine(tmp_path)
    page = (ROOT / "docs" / "your-own-stack.md").read_text()
    examples = [example for example in examples_in(page) if example.language == "python"]
    script = drop("\n".join([BEFORE, *(example.code for example in examples), AFTER]), tmp_path / "mine.py")
    environment = clean_environment(**team.environment, EIGENLINE_HOME=tmp_path / "home", OPENBLAS_NUM_THREADS=2)
    done = subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_prints(done.stdout, "".join(example.shown for example in examples))
    assert not (tmp_path / "home").exists()

    def completed_tasks():
        wanted = {"flows": {"name": {"any_": ["mine"]}}, "sort": "EXPECTED_START_TIME_ASC"}
        tasks = team.prefect.post("/task_runs/filter", json=wanted).json()
        return [task["state_type"] for task in tasks] == ["COMPLETED"] * 7 and tasks

    tasks = wait_for(completed_tasks)
    names = [task["name"].rpartition("-")[0] for task in tasks]
    assert names == ["validate", "standardize", "decompose", "choose_k", "score", "rank", "track"]
    assert [source["id"] for source in tasks[3]["task_inputs"]["spectrum"]] == [tasks[2]["id"]]
    (run,) = team.mlflow.post("/runs/search", json={"experiment_ids": ["0"]}).json()["runs"]
    assert {metric["key"]: metric["value"] for metric in run["data"]["metrics"]}["k"] == 3
    files = team.mlflow.get("/artifacts/list", params={"run_id": run["info"]["run_id"]}).json()["files"]
    assert "report.html" in [file["path"] for file in files]


def test_a_data_set_on_workers_that_come_and_go_and_share_only_a_home(team, tmp_path):
    home, arrived = tmp_path / "mount" / "home", tmp_path / "arrived"
    arrived.mkdir()
    write_sensor_nights(arrived)
    nights = [pd.read_csv(path) for path in sorted(arrived.iterdir())[:3]]
    nights[2].loc[41, "s02"] = 5000
    schema = drop(UserSchema.of(Sensors).to_json(), home / "sensors.json")
    definition = (ROOT / "deployments" / "sensors.toml").read_text().replace("/srv/sensors/inbox", str(home / "inbox"))
    drop(f'schema = "{schema}"\n{definition}', home / "datasets" / "sensors.toml")
    shutil.copytree(ROOT / "deployments", tmp_path / "deployments")
    team.prefect.post("/work_pools/", json={"name": "eigenline", "type": "process"}).raise_for_status()
    deploy = [BIN / "prefect", "--no-prompt", "deploy", "--all", "--prefect-file", "deployments/prefect.yaml"]
    subprocess.run(deploy, env=clean_environment(**team.environment), cwd=tmp_path, check=True)
    deployment = team.prefect.get("/deployments/name/eigenline-nightly/sensors").json()["id"]

    def start_run():
        """Return a new run's id. The stock server answers 503 while another writes to SQLite."""
        return wait_for(
            lambda: team.prefect.post(f"/deployments/{deployment}/create_flow_run", json={}).json().get("id")
        )

    def last_state(run):
        state = team.prefect.get(f"/flow_runs/{run}").json()["state"]
        return state["type"] in ("COMPLETED", "FAILED", "CRASHED") and state

    def worker(name):
        """Return a context with a worker that has folders of its own, and is killed at the end."""
        (own := tmp_path / name).mkdir()
        folders = {"HOME": own, "TMPDIR": own, "PREFECT_HOME": own, "EIGENLINE_HOME": home}
        environment = team.environment | folders | {"PREFECT_WORKER_QUERY_SECONDS": 1}
        return server(BIN / "prefect", "worker", "start", "--pool", "eigenline", "--name", name, cwd=own, **environment)

    drop(nights[0], home / "inbox" / "0.csv")
    with worker("first"):
        first = start_run()
        assert wait_for(lambda: last_state(first), 400)["name"] == "Completed"
        (lock := FileLock(home / "datasets" / "sensors" / "lock")).acquire()  # the next run waits here for its death
        drop(nights[1], home / "inbox" / "1.csv")
        drop(nights[2], home / "inbox" / "2.csv")
        killed = start_run()
        wait_for(lambda: any(killed in path.read_text() for path in home.glob("running/*.json")), 400)
        wait_for(
            lambda: any(tag.startswith("process-") for tag in team.prefect.get(f"/flow_runs/{killed}").json()["tags"])
        )
    lock.release()
    shutil.rmtree(tmp_path / "first")
    with worker("second"):
        last = start_run()
        state = wait_for(lambda: last_state(last), 400)
    assert (last_state(killed)["name"], state["name"]) == ("Crashed", "Rejected")
    assert "2.csv, line 43, column 's02': '5000' fails the check less_than(1000)" in state["message"]
    assert pd.read_parquet(home / "results" / "sensors" / "history.parquet")["night"].unique().tolist() == [1, 2]
    assert (home / "results" / "sensors" / "latest" / "report.html").exists()

    found = team.mlflow.get("/experiments/get-by-name?experiment_name=sensors").json()["experiment"]
    runs = team.mlflow.post("/runs/search", json={"experiment_ids": [found["experiment_id"]]}).json()["runs"]
    assert [run["info"]["status"] for run in runs] == ["FAILED", "FINISHED", "FINISHED"]
    alias = team.mlflow.get("/registered-models/alias?name=sensors&alias=reference").json()
    assert alias["model_version"]["version"] == "1"

    # `up` starts neither server and keeps no process waiting, and its overview links to the team's.
    with up(cli := Cli(home, **team.environment)) as (urls, password, _):
        assert not any({"prefect", "mlflow", "flow"} & set(each.cmdline()) for each in cli.processes())
        page = httpx.get(urls["overview"], auth=("eigenline", password), timeout=60).text
    assert f"{team.environment['PREFECT_API_URL'].removesuffix('/api')}/runs/flow-run/" in page
    assert f"{team.environment['MLFLOW_TRACKING_URI']}/#/experiments/{found['experiment_id']}/runs/" in page
    assert any(f"/runs/{run['info']['run_id']}" in page for run in runs)
    linked = {last_state(run)["name"] for run in re.findall(r"/runs/flow-run/([\w-]+)", page)}
    assert linked <= {"Completed", "Rejected"}
