import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from eigenline.errors import Unfinished
from tests.postgres import PASSWORD, running_postgres
from tests.support import REFERENCE, Cli

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI must not skip: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def reference():
    if not REFERENCE.is_dir():
        pytest.skip("the reference tables in ../shared are absent")
    return REFERENCE


@pytest.fixture(scope="session")
def real_tables(reference):
    return reference.parent / "tables"


@pytest.fixture(scope="session")
def flows(tmp_path_factory):
    """The real flows, called in this process against one embedded Prefect API and MLflow store."""
    from eigenline.runtime import environment, startup

    for name in [name for name in os.environ if name.startswith(("PREFECT_", "MLFLOW_TRACKING"))]:
        del os.environ[name]
    os.environ.update(environment.PRIVATE | environment.QUIET, EIGENLINE_HOME=str(tmp_path_factory.mktemp("home")))
    with startup.prefect_api():
        from eigenline import flows

        yield flows


def summary_of(flow, *arguments):
    """An alarm is red in Prefect, and carries its summary."""
    try:
        return flow(*arguments)
    except Unfinished as alarm:
        return alarm.handled[0]


@pytest.fixture(scope="session")
def run(flows):
    from eigenline.schemas.settings import Settings

    return lambda path, *more, **settings: summary_of(flows.run, str(path), Settings(**settings), list(map(str, more)))


@pytest.fixture(scope="session")
def apply(flows):
    from eigenline.schemas.settings import Applying

    return lambda summary, path, **settings: summary_of(flows.apply, summary["result"], str(path), Applying(**settings))


@pytest.fixture(scope="session")
def used_home(tmp_path_factory):
    """A home whose databases exist, which saves each test of the command several seconds."""
    cli = Cli(tmp_path_factory.mktemp("used") / "home")
    (table := cli.home.parent / "table.csv").write_text("a,b\n1,2\n3,5\n4,4\n")
    assert cli("run", table).returncode == 0
    return cli.home


@pytest.fixture
def cli(used_home, tmp_path):
    """The installed command, with a home of its own."""
    shutil.copytree(used_home, tmp_path / "home")
    return Cli(tmp_path / "home")


@pytest.fixture
def quick_cli(cli, flows):
    """The command on this process's Prefect server. Starting its own is half of a small run's time."""
    cli.environment |= {name: os.environ[name] for name in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING")}
    cli.environment["PREFECT_HOME"] = cli.home / "prefect"
    return cli


@pytest.fixture
def plain_steps(flows):
    """Flows whose steps are no tasks, and so are not retried. Recording them is half of a small run's time."""
    from eigenline.tasks.step import without_tasks

    with without_tasks():
        yield


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        path = Path(tmp_path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            content.to_parquet(path) if path.suffix == ".parquet" else content.to_csv(path, index=False)
        return path

    return save


@pytest.fixture
def browser():
    from concurrent.futures import ThreadPoolExecutor

    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not executable:
        pytest.skip("Chromium is not on PATH")

    def drive(script, **context):
        """In a thread of its own, since Playwright's event loop would make Prefect's calls asynchronous."""

        def session():
            with sync_playwright() as playwright:
                quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
                chromium = playwright.chromium.launch(executable_path=executable, args=quiet)
                page = chromium.new_context(**{"viewport": {"width": 1400, "height": 1000}} | context).new_page()
                page.set_default_timeout(60_000)
                return script(page)

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(session).result()

    return drive


@pytest.fixture(scope="session")
def postgres_server():
    if not shutil.which("postgres"):
        pytest.skip("PostgreSQL is not on PATH")
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """An empty database, with its password in the environment."""
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    postgres_server.execute("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
    return postgres_server


@pytest.fixture
def webhook():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", received
        server.shutdown()
