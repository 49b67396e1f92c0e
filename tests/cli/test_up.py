"""`eigenline up` and a team's own servers, for real."""

import re
import shutil
import socket
import sqlite3
import threading
from contextlib import closing

import httpx

from tests.support import Cli, Plant, drop, factor_table, free_port, up, wait_for

CHART_WITH = """[...document.querySelectorAll('.js-plotly-plot')].some(
    chart => {values}.every(value => chart.data?.flatMap(line => {of}).includes(value)))"""
IN_VIEW = """words => [...document.querySelectorAll('[role=gridcell]')].some(cell => {
    const box = cell.getBoundingClientRect();
    return cell.innerText.includes(words) && cell.contains(document.elementFromPoint(box.x + 200, box.y + 10));
})"""


def log_in_to_prefect(page, url, password):
    page.goto(f"{url}/v2/deployments")
    page.locator("input[type=password]").fill(f"eigenline:{password}")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="run on demand").wait_for()


def start_beside_a_writer(cli, url, password, deployment, path):
    """Start a run as a browser does, with no second try, while another holds the database for a second."""
    with httpx.Client(base_url=f"{url}/api", auth=("eigenline", password), timeout=60) as api:
        token = api.get("/csrf-token", params={"client": "test"}).json()["token"]
        api.headers.update({"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": "test"})
        with closing(sqlite3.connect(cli.home / "prefect" / "prefect.db", 60, check_same_thread=False)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            (finishing := threading.Timer(1, writer.commit)).start()
            answer = api.post(f"/deployments/{deployment}/create_flow_run", json={"parameters": {"path": str(path)}})
            finishing.join()
    assert answer.status_code == 201
    return answer.json()


def check_guards_and_a_restart(cli, urls, password):
    """Each server listens on loopback and refuses strangers, and one that is killed comes back."""
    for url in (
        f"{urls['prefect']}/api/admin/version",
        f"{urls['mlflow']}/api/2.0/mlflow/experiments/get?experiment_id=0",
        urls["overview"],
    ):
        login = ("eigenline", password)
        assert httpx.get(url, auth=login).status_code == 200
        assert httpx.get(url).status_code == httpx.get(url, auth=("eigenline", "guess")).status_code == 401
        assert httpx.post(url, auth=login, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
        assert httpx.get(url, auth=login, headers={"Host": "elsewhere.invalid"}).status_code == 403
    assert {own.laddr.ip for each in cli.processes() for own in each.net_connections() if own.status == "LISTEN"} == {
        "127.0.0.1"
    }
    assert "already running" in cli("up").stderr

    next(each for each in cli.processes() if "mlflow" in each.cmdline()).kill()
    assert httpx.get(f"{urls['mlflow']}/health", auth=login, timeout=90).status_code == 200


def run_from_the_form(page, cli, urls, password, save):
    """Start a bad run and a good one in Prefect's UI, and return the good one's address in MLflow."""
    path = save(factor_table(columns=16, factors=3).assign(name=lambda table: "row " + (table.index + 1).astype(str)))
    log_in_to_prefect(page, urls["prefect"], password)
    ((deployment,),) = cli.query("prefect", "SELECT id FROM deployment WHERE entrypoint LIKE '%.run'")
    bad = start_beside_a_writer(cli, urls["prefect"], password, deployment, save("a,b\n1,2\n3,oops", "bad.csv"))
    page.goto(f"{urls['prefect']}/v2/runs/flow-run/{bad['id']}")  # before it starts, and never reloaded
    page.get_by_text(re.compile("^Rejected: .*'oops'")).wait_for()
    ended = f"SELECT name, end_time FROM flow_run WHERE id = '{bad['id']}' AND state_name = 'Rejected'"
    ((name, end_time),) = wait_for(lambda: cli.query("prefect", ended))
    assert name == f"run bad.csv ({bad['name']})"
    in_time = f"SELECT message FROM log WHERE flow_run_id = '{bad['id']}' AND created <= '{end_time}'"
    assert any(line.startswith("Rejected: ") and "'oops'" in line for (line,) in cli.query("prefect", in_time))

    page.goto(f"{urls['prefect']}/v2/deployments/deployment/{deployment}/run")
    page.get_by_text("The column to predict.").wait_for()
    page.locator("textarea").first.fill(f"{path}\n")
    page.locator("input[name=name]").fill("My third try")
    page.get_by_role("button", name="Submit").click()
    finished = (
        "SELECT id FROM flow_run WHERE name = 'My third try' AND deployment_id IS NOT NULL AND state_name = 'Completed'"
    )
    ((flow_run,),) = wait_for(lambda: cli.query("prefect", finished))
    ((artifact,),) = cli.query("prefect", f"SELECT id FROM artifact WHERE flow_run_id = '{flow_run}'")
    page.goto(f"{urls['prefect']}/v2/artifacts/artifact/{artifact}")
    page.get_by_alt_text("scree").wait_for()
    return page.get_by_role("link", name="Open this run in MLflow").get_attribute("href")


def check_two_spectra_in_mlflow(page, said, run_url):
    """MLflow's UI lists and charts both runs, links back to Prefect, and shows the report."""
    table_url = next(word for word in said.split() if "/#/experiments/" in word)
    page.set_viewport_size({"width": 1900, "height": 1000})  # MLflow draws only the columns in view
    page.goto(table_url)
    for column in ("k", "status", "verdict"):
        page.get_by_role("columnheader", name=column, exact=True).first.wait_for()
    page.get_by_role("link", name="My third try").wait_for()
    page.goto(run_url)
    page.goto(page.get_by_role("link", name="Open this run in Prefect").get_attribute("href"))
    page.get_by_text("Beginning flow run 'My third try'").wait_for()
    page.goto(f"{table_url.partition('&')[0]}&compareRunsMode=CHART")
    page.get_by_placeholder("Search metric charts").fill("eigenvalue")
    page.wait_for_function(CHART_WITH.format(values=[8, 16], of="line.y.length"))
    page.get_by_placeholder("Search metric charts").fill("own_k")
    page.wait_for_function(CHART_WITH.format(values=[2, 3], of="line.x"))

    page.goto(run_url.replace("?", "/artifacts/report.html?"))
    report = page.frame_locator("iframe[sandbox]")
    report.locator("body[data-drawn]").wait_for()
    report.locator("#search").fill("177")
    assert report.locator("#ranking tbody tr").count() == 1


def check_the_scheduled_alarm(cli, urls, password):
    """The schedule has handled three nights, and Prefect, MLflow and the overview tell of the last."""
    login = ("eigenline", password)
    red = "SELECT id FROM flow_run WHERE deployment_id IS NOT NULL AND state_type = 'FAILED' AND run_count = 1"
    ((alarm,),) = wait_for(lambda: cli.query("prefect", f"{red} AND state_name = 'Alarm'"), 200)
    assert len(list(cli.home.glob("results/plant/000*/summary.json"))) == 3
    ((listed,),) = cli.query("prefect", f"SELECT data FROM artifact WHERE flow_run_id = '{alarm}'")
    assert (listed.count("/artifacts/report.html"), listed.count("s03 stuck")) == (3, 1)
    assert cli.query("mlflow", "SELECT value FROM tags WHERE key = 'reference'") == [("models:/plant/1",)] * 3
    assert "1 of 1 data set needs attention" in httpx.get(urls["overview"], auth=login, timeout=60).text
    assert "plant, night 3" in httpx.get(f"{urls['overview']}/reports/plant/3", auth=login, timeout=60).text


def follow_the_overviews_links(page, urls):
    """They lead to the alarm in MLflow and in Prefect."""
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(urls["overview"])
    in_prefect = page.get_by_role("link", name="Prefect run").get_attribute("href")
    page.get_by_role("link", name="All nights in MLflow").click()
    page.get_by_role("link", name="ALARM: 2.csv").wait_for()
    page.wait_for_function(IN_VIEW, arg="s03 stuck")
    page.goto(in_prefect)
    page.locator("[class*=state-failed]", has_text="Alarm").first.wait_for()


def run_as_a_guest(cli, urls, password, tmp_path):
    """Run from another home on this Prefect server, with the login in its URL, and return that home's command."""
    guest = Cli(tmp_path / "guest", PREFECT_API_URL=f"{urls['prefect']}/api".replace("//", f"//eigenline:{password}@"))
    shutil.copytree(cli.home / "mlflow", guest.home / "mlflow")
    guest.environment["PREFECT_HOME"] = guest.home / "prefect"
    done = guest("run", tmp_path / "inbox" / "0.csv", "--verbose")
    assert (done.returncode, password in done.stdout + done.stderr) == (0, False)
    return guest


def test_up_serves_a_form_a_schedule_and_a_guest(cli, command, save, tmp_path, browser):
    """One `up` serves all of these, as it is slow to start. The form is used while the schedule waits."""
    plant, outside = Plant(rows=150), []
    for number, batch in enumerate([plant.night(), plant.night(), plant.night().assign(s03=1.5)]):
        drop(batch, tmp_path / "inbox" / f"{number}.csv", 50 - number)

    def note_if_outside(request):
        if request.url.startswith("http") and "127.0.0.1" not in request.url:
            outside.append(request.url)

    def script(page):
        page.on("request", note_if_outside)
        run_url = run_from_the_form(page, cli, urls, password, save)
        check_the_scheduled_alarm(cli, urls, password)
        follow_the_overviews_links(page, urls)
        assert command("pause", "plant").returncode == 0  # or each minute would start another process
        check_two_spectra_in_mlflow(page, said, run_url)

    with up(cli) as (urls, password, said):
        assert f"with the password that is in {cli.home / 'password'}." in said
        assert "PASSWORD" not in said
        wait_for(lambda: [each for each in cli.processes() if "flow" in each.cmdline()])[0].kill()  # the standby
        assert command("add", "plant", "inbox", "--cron", "* * * * *").returncode == 0
        check_guards_and_a_restart(cli, urls, password)
        assert cli.json("run", save(factor_table(), "other.csv"))["k"] == 2
        browser(script, http_credentials={"username": "eigenline", "password": password})
        assert outside == []
        artifacts = cli.query("prefect", "SELECT data FROM artifact WHERE data LIKE '%Open the report%'")
        guest = run_as_a_guest(cli, urls, password, tmp_path)

    notes = cli.query("mlflow", "SELECT value FROM tags WHERE key = 'mlflow.note.content'")
    assert [set(re.findall(r"http://[\d.:]+", text)) for (text,) in artifacts] == [{urls["mlflow"]}] * 5
    assert [set(re.findall(r"http://[\d.:]+", text)) for (text,) in notes] == [{urls["prefect"]}] * 6
    logged = cli.query("prefect", "SELECT message FROM log")
    assert any("2.csv, alarm: s03 stuck" in line for (line,) in logged)
    assert not any("Traceback" in line for (line,) in logged)
    files = [path for home in (cli.home, guest.home) for path in home.rglob("*") if path.is_file()]
    assert [path for path in files if password.encode() in path.read_bytes()] == [cli.home / "password"]


def test_a_port_in_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("up", "--prefect-port", free_port(), "--mlflow-port", port := taken.getsockname()[1])
    assert (done.returncode, done.stderr) == (
        2,
        f"Port {port} is in use. Stop what uses it, or pass --mlflow-port with another.\n",
    )
